package bus

import (
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"
)

// Part names one of several pieces of the same work. Part 0 is the work itself.
func Part(work string, part int) string {
	if part == 0 {
		return work
	}
	return work + "=" + strconv.Itoa(part)
}

// SplitPart undoes Part.
func SplitPart(name string) (work string, part int) {
	work, number, _ := strings.Cut(name, "=")
	part, _ = strconv.Atoi(number)
	return work, part
}

// Mine reports whether the work belongs to this member. Its parts go to the members by rank, in turn.
func (g *Group) Mine(name string) bool {
	work, part := SplitPart(name)
	myScore := xxh3.HashString(g.id + work)
	rank := 0
	g.mu.Lock()
	defer g.mu.Unlock()
	for id := range g.seen {
		if xxh3.HashString(id+work) > myScore {
			rank++
		}
	}
	return rank == part%(len(g.seen)+1)
}

// Own runs work whenever it belongs to this member and the member has its lease, until the context
// ends. The context of work ends when either no longer holds, and the lease is kept until it returns.
func (g *Group) Own(ctx context.Context, name string, work func(context.Context)) {
	for g.awaitOwnership(ctx, name, true) {
		g.takeTurn(ctx, name, work)
	}
}

// awaitOwnership waits until Mine gives the wanted answer. It returns false if the context ends first.
func (g *Group) awaitOwnership(ctx context.Context, name string, wanted bool) bool {
	for ctx.Err() == nil {
		changed := g.Changed.Next()
		if g.Mine(name) == wanted {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// takeTurn runs work under its lease, until the work belongs to another member or the lease is lost.
func (g *Group) takeTurn(ctx context.Context, name string, work func(context.Context)) {
	var watching sync.WaitGroup
	defer watching.Wait()
	turn, endTurn := context.WithCancel(ctx)
	defer endTurn()
	watching.Go(func() {
		g.awaitOwnership(turn, name, false)
		endTurn()
	})

	lease, err := g.Acquire(turn, name)
	if err != nil {
		return
	}
	defer lease.Release()
	stop := context.AfterFunc(lease.Lost, endTurn)
	defer stop()
	work(turn)
}
