package tablewriter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	purgeInterval = time.Second
	// stuckAfter is how long past its time a message must have waited for its table to count as stuck.
	stuckAfter = 5 * time.Second
	// singlePurges bounds a round, since purging one subject costs about as much as the whole head.
	singlePurges = 50
)

// backlog is one subject of the ingest stream.
type backlog struct {
	subject string
	// first is the sequence of its oldest message, and stay that of the oldest which must stay, or
	// one past the stream's last.
	first, stay uint64
	// urgent is set when the subject is near its cap.
	urgent bool
	// stuck is set when the message at stay is overdue for its commit, or names no table.
	stuck bool
}

// planPurge returns the sequence below which the whole stream can go, and the subjects to purge by
// themselves: those near their cap, and all that can be while a stuck table holds the head back.
func planPurge(subjects []backlog, last uint64) (head uint64, singles []backlog) {
	head = last + 1
	heldBack := false
	for _, s := range subjects {
		head, heldBack = min(head, s.stay), heldBack || s.stuck
	}
	for _, s := range subjects {
		if s.stay > max(head, s.first) && (s.urgent || heldBack) {
			singles = append(singles, s)
		}
	}
	// Those near their cap come first, and then those that have waited longest.
	slices.SortFunc(singles, func(a, b backlog) int {
		if a.urgent != b.urgent {
			return map[bool]int{true: -1, false: 1}[a.urgent]
		}
		return cmp.Compare(a.first, b.first)
	})
	return head, singles[:min(len(singles), singlePurges)]
}

// purge trims the ingest stream. It never removes a message that no commit has. One replica runs it.
func (w *writer) purge(ctx context.Context) {
	p := purger{writer: w, stream: w.Bus.Stream(events.IngestStream)}
	var warnedAt time.Time
	for notify.Sleep(ctx, purgeInterval) {
		if err := p.round(ctx); err != nil && ctx.Err() == nil && time.Since(warnedAt) > time.Minute {
			w.Log.Warn("cannot purge the ingest stream", "error", fault.Describe(err))
			warnedAt = time.Now()
		}
	}
}

type purger struct {
	*writer
	stream bus.Stream
	// next is when to purge by age again, which asks the stream about every subject.
	next time.Time
	room room
	// info and cutoffs belong to the round in hand.
	info    *jetstream.StreamInfo
	cutoffs map[time.Duration]uint64
}

func (p *purger) round(ctx context.Context) error {
	job := p.config.Job()
	info, err := p.stream.Info(ctx)
	if err != nil || job == nil || info.State.Msgs == 0 {
		return err
	}
	keep := job.Common.IngestKeep
	for _, name := range job.Named {
		if s, err := p.config.Table(ctx, name); err == nil {
			keep = min(keep, s.IngestKeep)
		}
	}
	full := p.room.nearlyFull(ctx, p.Bus, info)
	byAge := info.TimeStamp.Sub(info.State.FirstTime) >= keep && time.Now().After(p.next)
	if !full && !byAge && !nearCap(info, info.State.Msgs) {
		return nil
	}
	began := time.Now()
	if p.info, err = p.stream.Subjects(ctx, events.KindIngest.All()); err != nil {
		return err
	}
	p.cutoffs = map[time.Duration]uint64{}
	var subjects []backlog
	for subject, count := range p.info.State.Subjects {
		// A subject that is not looked at keeps all its messages, and so the stream's head.
		s := backlog{subject: subject, urgent: nearCap(info, count)}
		if full || byAge || s.urgent {
			if s, err = p.look(ctx, s, full || s.urgent); err != nil {
				return err
			}
		}
		subjects = append(subjects, s)
	}
	if byAge {
		p.next = time.Now().Add(max(min(keep/4, time.Minute), 20*time.Since(began)))
	}
	head, singles := planPurge(subjects, p.info.State.LastSeq)
	if head > p.info.State.FirstSeq {
		singles = append([]backlog{{subject: headFilter(p.info), stay: head}}, singles...)
	}
	return p.remove(ctx, singles)
}

// remove purges each subject up to its first message that must stay.
func (p *purger) remove(ctx context.Context, subjects []backlog) error {
	planned := checkpoint.StreamIdentity{Created: p.info.Created, Point: checkpoint.End(p.info)}
	for _, s := range subjects {
		// The sequences mean nothing on a stream that was made again meanwhile, or has lost its tail and grown back.
		if holds, err := planned.Holds(ctx, p.stream); !holds {
			return err
		}
		if err := p.stream.Purge(ctx, s.subject, s.stay); err != nil {
			return err
		}
	}
	return nil
}

// nearCap leaves half of a limit for what comes in before the next round.
func nearCap(info *jetstream.StreamInfo, count uint64) bool {
	return info.Config.MaxMsgsPerSubject > 0 && count >= uint64(info.Config.MaxMsgsPerSubject+1)/2
}

// headFilter is "", which is cheaper for the server, unless the stream holds messages that are not lakemill's to remove.
func headFilter(info *jetstream.StreamInfo) string {
	if uint64(len(info.State.Subjects)) == info.State.NumSubjects {
		return ""
	}
	return events.KindIngest.All()
}

// look finds what must stay of a subject: what is not committed, and, unless early, what is young.
func (p *purger) look(ctx context.Context, s backlog, early bool) (backlog, error) {
	_, name := events.ParseSubject(s.subject)
	first, err := p.stream.Next(ctx, 0, s.subject)
	if s.first, s.stay = first.Sequence, p.info.State.LastSeq+1; err != nil || first.Sequence == 0 {
		return s, err
	}
	var committed uint64
	var overdue time.Duration
	removable := uint64(0)
	if name != "" {
		// A table that cannot be read keeps its messages, and holds up no other.
		if settings, err := p.config.Table(ctx, name); err == nil {
			committed, overdue = p.committed(ctx, name, s.subject), settings.IngestKeep+settings.CommitInterval
			if removable = committed; !early {
				cutoff, err := p.cutoff(ctx, settings.IngestKeep)
				if err != nil {
					return s, err
				}
				removable = min(committed, cutoff)
			}
		}
	}
	if first.Sequence > removable {
		s.stay = first.Sequence
	} else {
		stay, err := p.stream.Next(ctx, removable, s.subject)
		if err != nil {
			return s, err
		}
		if stay.Sequence != 0 {
			s.stay, first = min(s.stay, stay.Sequence), stay
		}
	}
	s.stuck = s.stay == first.Sequence && s.stay > committed && (early || p.info.TimeStamp.Sub(first.Time) > overdue+stuckAfter)
	return s, err
}

// committed is how far the table has the messages of a subject, or 0 if that cannot be found out.
func (p *purger) committed(ctx context.Context, name events.Table, subject string) uint64 {
	var known *catalog.Table
	if t, ok := p.tables.Known(name); ok {
		known = t.committer.Head()
	}
	head, err := p.Catalog.Load(ctx, name, known)
	if err != nil {
		return 0
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return 0
	}
	start, err := checkpoint.Find(ctx, p.Bus, checkpoint.Input{Stream: events.IngestStream, Filters: []string{subject}}, state)
	if err != nil || !start.Info.Created.Equal(p.info.Created) {
		return 0
	}
	return start.After
}

// cutoff is the last sequence that is older than keep, by the server's own clock.
func (p *purger) cutoff(ctx context.Context, keep time.Duration) (uint64, error) {
	if cutoff, ok := p.cutoffs[keep]; ok {
		return cutoff, nil
	}
	cutoff, err := p.stream.Before(ctx, p.info.State, p.info.TimeStamp.Add(-keep))
	p.cutoffs[keep] = cutoff
	return cutoff, err
}
