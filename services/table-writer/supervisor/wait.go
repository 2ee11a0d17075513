package supervisor

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/complete"
	"github.com/lakemill/lakemill/services/internal/control/pause"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// waitHold is how long a wait that is pending is held, unless the table moves. It sets the pace of the client's requests.
const waitHold = time.Second

// routingPatience is how long a wait stays for a reading of the routed events. A longer reading serves a later request.
const routingPatience = 1500 * time.Millisecond

// wait answers for the tables whose shard 0 belongs to this replica.
func (p *Pool) wait(ctx context.Context, subject string, request events.WaitRequest) (events.WaitReply, error) {
	name, err := events.ParseTable(strings.TrimPrefix(subject, events.WaitSubject("")))
	if err != nil {
		return events.WaitReply{}, fault.Permanentf("", "%s names no table", subject)
	}
	if !p.Owns(shardKey(name, 0)) {
		return events.WaitReply{}, bus.ErrNotMine
	}
	if request.Through.IsZero() {
		return events.WaitReply{}, fault.Permanentf(`send one such as {"through": "2031-05-17T14:00:00Z"}`, "the request has no time")
	}

	var progressed <-chan struct{}
	if s, known := p.supervisors.Known(name); known {
		progressed = s.pipeline.Progress.Changed.Next()
	}
	held := time.After(waitHold)
	reply, err := p.checkWait(ctx, name, request.Through)
	if err != nil {
		reply = events.WaitReply{State: events.WaitPending, Reason: fault.Describe(err)}
	}
	// Towards a time that lies ahead the client sleeps by itself.
	if reply.State == events.WaitPending && time.Until(request.Through) <= 0 {
		select {
		case <-progressed:
		case <-held:
		case <-ctx.Done():
		}
	}
	return reply, nil
}

func (p *Pool) checkWait(ctx context.Context, name events.Table, through time.Time) (events.WaitReply, error) {
	bound, head, err := p.completeness(ctx, name)
	if err != nil {
		return events.WaitReply{}, err
	}
	reply := events.WaitReply{State: events.WaitPending}
	if !bound.Through.IsZero() {
		reply.CompleteThrough = &bound.Through
	}
	if bound.Through.IsZero() || bound.Through.Before(through) {
		if s, known := p.supervisors.Known(name); known && bound.NeedsScan {
			s.pipeline.Progress.RequestScan()
		}
		reply.Reason = p.whyPending(head, bound, through)
		return reply, nil
	}

	// Messages may have been committed and purged since the table was loaded, and then only a newer version has them.
	head, err = p.loadSuccessor(ctx, head)
	if err != nil {
		return events.WaitReply{}, err
	}
	if !head.Exists() {
		reply.State = events.WaitUnknown
		return reply, nil
	}
	if err := p.repairHint(ctx, head); err != nil {
		return events.WaitReply{}, err
	}
	reply.State = events.WaitDone
	reply.MetadataLocation = head.MetadataLocation
	if current := head.Current(); current != nil {
		reply.SnapshotID = strconv.FormatInt(current.ID, 10)
	}
	return reply, nil
}

// loadSuccessor returns the newest version of a table. It fails if a rewind has taken rows of the given version out of that.
func (p *Pool) loadSuccessor(ctx context.Context, head *catalog.Table) (*catalog.Table, error) {
	before, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	newest, err := p.env.Catalog.Load(ctx, head.Name, head)
	if err != nil {
		return nil, err
	}
	after, err := commit.StateOf(newest)
	if err == nil && after.LastRewind() != before.LastRewind() {
		err = errors.New("the table has just been rewound")
	}
	return newest, err
}

// completeness returns the time that a table is complete through, and the version that this was found from.
func (p *Pool) completeness(ctx context.Context, name events.Table) (complete.Bound, *catalog.Table, error) {
	// An input that was set before the wait must count. Without config-resolver, the last settings are those in force.
	_ = p.shared.Settings.Refresh(ctx)
	scopes := p.shared.Settings.Job()
	if scopes == nil {
		return complete.Bound{}, nil, errors.New("table-writer has no settings yet; check that config-resolver runs")
	}
	current, err := scopes.Of(ctx, p.shared.Settings, name)
	if err != nil {
		return complete.Bound{}, nil, err
	}

	routing := p.shared.Routing.Newest(ctx, name, routingPatience)
	head, err := p.env.Catalog.Load(ctx, name, p.KnownHead(name))
	if err != nil {
		return complete.Bound{}, nil, err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return complete.Bound{}, nil, err
	}
	locator := checkpoint.Locator{Bus: p.env.Bus, Files: p.env.Store, Table: name, Source: current.Source()}
	return complete.Find(ctx, complete.Table{Locator: locator, Settings: current, State: state}, routing), head, nil
}

// whyPending prefers a cause that someone has to mend.
func (p *Pool) whyPending(head *catalog.Table, bound complete.Bound, through time.Time) string {
	if phase := p.shared.Gate.Phase(); phase.Halted {
		return "the job is halted: " + phase.Reason
	}
	if p.pauses.Paused(head.Name) {
		return "the table is paused; " + pause.Hint(head.Name)
	}
	if s, known := p.supervisors.Known(head.Name); known {
		if failure := s.health.Current(); failure.Attempt > 0 {
			return describe(failure)
		}
	}
	switch {
	case time.Until(through) <= 0:
		return bound.Cause
	case head.Exists():
		return "that time has not come"
	}
	return "that time has not come, and the table does not exist yet"
}

// repairHint lets whoever has waited read the table by its version hint, which a writer renews only once a second.
func (p *Pool) repairHint(ctx context.Context, head *catalog.Table) error {
	own, hasHints := p.env.Catalog.(file.Catalog)
	if !hasHints {
		return nil
	}
	if s, known := p.supervisors.Known(head.Name); known {
		if err := s.committer.WriteHint(ctx); err != nil {
			return err
		}
	}
	return own.RepairHint(ctx, head)
}
