package bus

import (
	"context"
	"slices"
	"sync"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// shared runs one goroutine on behalf of its members, from when the first joins until the last leaves.
type shared[Member any] struct {
	// changed is raised when a member joins or leaves.
	changed notify.Broadcast

	mu      sync.Mutex
	members []*Member
	// stop ends the goroutine and waits for it.
	stop func()
}

// join adds a member, and starts run if it is the first. The context of run ends with the last leave.
func (s *shared[Member]) join(ctx context.Context, member Member, run func(context.Context)) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = append(s.members, &member)
	s.changed.Raise()
	if len(s.members) == 1 {
		ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
		var running sync.WaitGroup
		running.Go(func() { run(ctx) })
		s.stop = func() {
			cancel()
			running.Wait()
		}
	}
	return sync.OnceFunc(func() { s.leave(&member) })
}

func (s *shared[Member]) leave(member *Member) {
	s.mu.Lock()
	s.members = slices.DeleteFunc(s.members, func(other *Member) bool { return other == member })
	wasLast := len(s.members) == 0
	stop := s.stop
	s.mu.Unlock()
	if wasLast {
		stop()
	}
	s.changed.Raise()
}

func (s *shared[Member]) list() []Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	members := make([]Member, len(s.members))
	for i, member := range s.members {
		members[i] = *member
	}
	return members
}
