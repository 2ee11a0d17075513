// Package retention trims the ingest stream. It never removes a message that no commit has.
//
// A committed message stays for lakemill.ingest.keep, or goes early when the stream is running out of room.
package retention

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/purging"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	roundInterval = time.Second
	// warnInterval is the least time between two warnings of failed rounds.
	warnInterval = time.Minute
	// restFactor keeps the server free: a round by age is followed by a rest so many times as long.
	restFactor = 20
	// tidyInterval is the least time between two looks for the claims that crashes have left.
	tidyInterval = time.Hour
)

// Purger trims the ingest stream in rounds. One replica of the writer runs it at a time.
type Purger struct {
	Bus      *bus.Bus
	Catalog  catalog.Reader
	Store    store.Store
	Settings *config.Follower
	Log      *slog.Logger
	// KnownHead returns a version of a table that this replica has at hand, or nil. It makes loading the table cheaper.
	KnownHead func(events.Table) *catalog.Table

	// nextByAge is when to purge by age again, which asks the stream about every subject.
	nextByAge time.Time
	room      room
	// nextTidying is when to look again for the claims that crashes have left.
	nextTidying time.Time
}

// Run purges until the context ends.
func (p *Purger) Run(ctx context.Context) {
	// Another replica may have purged since the last Run.
	p.nextByAge = time.Time{}
	p.room = room{}

	var warnedAt time.Time
	for notify.Sleep(ctx, roundInterval) {
		err := p.round(ctx)
		if err != nil && ctx.Err() == nil && time.Since(warnedAt) > warnInterval {
			p.Log.Warn("cannot purge the ingest stream", "error", fault.Describe(err))
			warnedAt = time.Now()
		}
	}
}

// round purges once, if messages are old enough or room is short.
func (p *Purger) round(ctx context.Context) error {
	stream := p.Bus.Stream(events.IngestStream)
	job := p.Settings.Job()
	info, err := stream.Info(ctx)
	if err != nil {
		return err
	}
	if job == nil || info.State.Msgs == 0 {
		return nil
	}

	keep := p.shortestKeep(ctx, job)
	full := p.room.nearlyFull(ctx, p.Bus, info)
	byAge := info.TimeStamp.Sub(info.State.FirstTime) >= keep && time.Now().After(p.nextByAge)
	if !full && !byAge && !nearCap(info, info.State.Msgs) {
		return nil
	}

	began := time.Now()
	listed, err := stream.Subjects(ctx, events.KindIngest.All())
	if err != nil {
		return err
	}
	guard := purging.NewRound(p.Store)
	survey := newSurvey(stream, listed, func(ctx context.Context, subject string, streamCreated time.Time) (tableState, bool) {
		return p.tableOf(ctx, guard, subject, streamCreated)
	})
	var backlogs []backlog
	for subject, count := range listed.State.Subjects {
		// A subject that is not inspected keeps all its messages, and so holds back the stream's head.
		b := backlog{subject: subject, urgent: nearCap(info, count)}
		if full || byAge || b.urgent {
			b, err = survey.inspect(ctx, b, full || b.urgent)
			if err != nil {
				return err
			}
		}
		backlogs = append(backlogs, b)
	}
	if byAge {
		rest := max(min(keep/4, time.Minute), restFactor*time.Since(began))
		p.nextByAge = time.Now().Add(rest)
	}

	head, purges := plan(backlogs, listed.State.LastSeq)
	claim := claimFor(listed, head, purges)
	if head > listed.State.FirstSeq {
		purges = append([]backlog{{subject: headFilter(listed), keepFrom: head}}, purges...)
	}
	if len(purges) == 0 {
		return nil
	}
	err = guard.Purge(ctx, claim, func() error { return purge(ctx, stream, listed, purges) })
	if err != nil || time.Now().Before(p.nextTidying) {
		return err
	}
	p.nextTidying = time.Now().Add(tidyInterval)
	return purging.DeleteSpentClaims(ctx, p.Store, listed)
}

// claimFor returns the claim that covers what plan has returned.
func claimFor(listed *jetstream.StreamInfo, head uint64, singles []backlog) purging.Claim {
	claim := purging.Claim{StreamCreated: listed.Created, Head: head, Tables: map[events.Table]uint64{}}
	for _, b := range singles {
		_, table := events.ParseSubject(b.subject)
		claim.Tables[table] = max(claim.Tables[table], min(b.keepFrom, b.removable+1))
	}
	return claim
}

// shortestKeep is the lowest lakemill.ingest.keep of any table.
func (p *Purger) shortestKeep(ctx context.Context, job *config.Job) time.Duration {
	keep := job.Common.IngestKeep
	for _, name := range slices.Concat(job.Named, job.Namespaces) {
		if s, err := p.Settings.Table(ctx, name); err == nil {
			keep = min(keep, s.IngestKeep)
		}
	}
	return keep
}

// tableOf implements tableLookup.
func (p *Purger) tableOf(ctx context.Context, guard *purging.Round, subject string, streamCreated time.Time) (tableState, bool) {
	_, name := events.ParseSubject(subject)
	if name == "" {
		return tableState{}, false
	}
	s, err := p.Settings.Table(ctx, name)
	if err != nil {
		return tableState{}, false
	}
	committed := func() uint64 { return p.committed(ctx, guard, name, subject, streamCreated) }
	return tableState{committed: committed, keep: s.IngestKeep, commitInterval: s.CommitInterval}, true
}

// committed is how far the table has the messages of a subject, or 0 if that cannot be found out. So a table that
// cannot be read keeps its messages, and holds up no other. So does one that is being rewound.
func (p *Purger) committed(ctx context.Context, guard *purging.Round, name events.Table, subject string, streamCreated time.Time) uint64 {
	holds, err := guard.Holds(ctx)
	if err != nil {
		return 0
	}
	head, err := p.Catalog.Load(ctx, name, p.KnownHead(name))
	if err != nil {
		return 0
	}
	state, err := commit.StateOf(head)
	if err != nil || holds.On(head, state) {
		return 0
	}
	input := checkpoint.Input{Stream: events.IngestStream, Filters: []string{subject}}
	start, err := checkpoint.Find(ctx, p.Bus, input, state)
	if err != nil || !start.Info.Created.Equal(streamCreated) {
		return 0
	}
	return start.After
}

// purge removes each subject's messages before its keepFrom. planned is the stream as it was when those were worked out.
func purge(ctx context.Context, stream bus.Stream, planned *jetstream.StreamInfo, purges []backlog) error {
	identity := checkpoint.StreamIdentity{Created: planned.Created, Point: checkpoint.End(planned)}
	for _, b := range purges {
		// The sequences mean nothing on a stream that was made again meanwhile, or has lost its tail and grown back.
		holds, err := identity.Holds(ctx, stream)
		if !holds {
			return err
		}
		if err := stream.Purge(ctx, b.subject, b.keepFrom); err != nil {
			return err
		}
	}
	return nil
}

// nearCap reports whether count is half of the stream's limit for one subject. That leaves the other half for what
// comes in before the next round.
func nearCap(info *jetstream.StreamInfo, count uint64) bool {
	limit := info.Config.MaxMsgsPerSubject
	return limit > 0 && count >= uint64(limit+1)/2
}

// headFilter is the filter for purging the stream's head. It is "", which is cheaper for the server, unless the stream
// holds messages that are not lakemill's to remove.
func headFilter(listed *jetstream.StreamInfo) string {
	if uint64(len(listed.State.Subjects)) == listed.State.NumSubjects {
		return ""
	}
	return events.KindIngest.All()
}
