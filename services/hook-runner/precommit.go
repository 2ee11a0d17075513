package hookrunner

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// maxTagBytes bounds a commit's tags, since every version of the metadata repeats them.
const maxTagBytes = 8 << 10

// runPreCommit runs a commit's hooks in turn. Anything but a pass of all of them keeps the commit back.
func (r *runner) runPreCommit(ctx context.Context, _ string, call hooks.Call) (hooks.Verdict, error) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Any subject but an inbox would let a caller send requests with this service's permissions.
	if strings.HasPrefix(call.Pulse, nats.InboxPrefix) {
		watching.Go(func() { r.cancelWhenCallerIsGone(ctx, call.Pulse, cancel) })
	}

	verdict := hooks.Verdict{Tags: map[string]string{}}
	tagBytes := 0
	for _, hook := range call.Hooks {
		request := call.Request
		request.Hook = hook.Name
		request.Args = hook.Args
		tags, err := r.call(ctx, hook, request, nil)
		if veto, refused := errors.AsType[*hooks.Veto](err); refused {
			return hooks.Verdict{Veto: veto}, nil
		}
		if err != nil {
			return verdict, err
		}
		for key, value := range tags {
			key = hook.Key + "." + key
			verdict.Tags[key] = value
			tagBytes += len(key) + len(value)
		}
		if tagBytes > maxTagBytes {
			return verdict, fault.Permanentf("make the hook return less",
				"hook %q takes the commit's tags to %d bytes, past the limit of 8 KiB", hook.Name, tagBytes)
		}
	}
	return verdict, nil
}

// cancelWhenCallerIsGone pings the committer, which also learns from the pings that its hooks are still running.
func (r *runner) cancelWhenCallerIsGone(ctx context.Context, subject string, cancel func()) {
	for notify.Sleep(ctx, hooks.PulseInterval) {
		_, err := r.Bus.Conn.Request(subject, nil, hooks.PulseInterval)
		if errors.Is(err, nats.ErrNoResponders) {
			cancel()
		}
	}
}
