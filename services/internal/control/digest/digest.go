// Package digest is what `status` shows of a table's metadata. That is a small part of it, so the service that has the
// metadata makes the digest, and sends only that.
package digest

import (
	"context"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Digest is of one version of a table.
type Digest struct {
	Exists bool `json:"exists"`
	// LastCommit is nil if the table has no snapshot.
	LastCommit *time.Time `json:"lastCommit"`
	Rows       int64      `json:"rows"`
	Rejects    int64      `json:"rejects"`
	// RejectedInARow counts the rejects since the last commit that took an event in, as far as the metadata goes back.
	RejectedInARow int64 `json:"rejectedInARow,omitempty"`
	// Advice says what to do about rescued values, and about a warehouse that was moved.
	Advice []string `json:"advice"`
	// Commands are those with which the notices from this digest end.
	Commands []string `json:"commands,omitempty"`
	// SwitchAdvice is set if the last commits rewrote far more than they took in. It holds while the table is copy-on-write.
	SwitchAdvice string `json:"switchAdvice,omitempty"`
	Rate         Rate   `json:"rate"`
	// ChangeCapture is for ChangeNotices.
	ChangeCapture ChangeCapture `json:"changeCapture,omitzero"`
	// State is also there for a table that was dropped.
	State commit.State `json:"state,omitzero"`
}

// Source is a catalog that may be able to give a digest without its table.
type Source interface {
	// Digest returns nil, and no error, if the table must be loaded after all.
	Digest(ctx context.Context, name events.Table) (*Digest, error)
}

// Read returns the digest of a table's newest version. Beside an error it returns what it had found out, or nil.
func Read(ctx context.Context, tables catalog.Reader, name events.Table) (*Digest, error) {
	if source, ok := tables.(Source); ok {
		if d, err := source.Digest(ctx, name); d != nil || err != nil {
			return d, err
		}
	}
	head, err := tables.Load(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	return of(ctx, head)
}

// of returns the digest of a version, and beside an error what it had found out.
func of(ctx context.Context, head *catalog.Table) (d *Digest, err error) {
	d = &Digest{Exists: head.Exists(), Rate: rateOf(head.Metadata, time.Now())}
	state, stateErr := commit.StateOf(head)
	// The advice on rescued values is to retype, which a mirror of PostgreSQL refuses.
	if !state.Postgres.IsMirror() {
		d.Advice, d.Commands = rescueAdvice(head)
	}
	if err := head.CheckPlace(); err != nil {
		d.Advice = append(d.Advice, fault.Describe(err))
	}
	d.SwitchAdvice = switchAdvice(head.Name, head.Snapshots)
	d.Commands = append(d.Commands, advice.CommandsIn(d.SwitchAdvice)...)
	if current := head.Current(); current != nil {
		d.LastCommit = new(current.Time())
		d.Rejects = commit.AllRejected(head.Metadata)
		d.RejectedInARow = rejectedInARow(head.Snapshots)
		_, d.Rows, err = commit.CurrentTotals(ctx, head)
		if err != nil {
			return d, err
		}
	}
	d.State = state
	d.State.Differences = commit.Differences(head, state)
	if d.Exists {
		d.ChangeCapture = changeCaptureOf(head.Columns(), d.State.Drift)
	}
	if d.ChangeCapture.Raw {
		d.Commands = append(d.Commands, keepRawCommand(head.Name))
	}
	return d, stateErr
}

func rejectedInARow(snapshots []*catalog.Snapshot) (rejected int64) {
	for _, snapshot := range slices.Backward(snapshots) {
		summary := snapshot.Summary()
		taken := summary.Int(commit.SummaryRows) + summary.Int(commit.SummaryFiltered) +
			summary.Int(commit.SummaryDuplicates) + summary.Int(commit.SummaryRouted)
		if taken > 0 || !commit.KeepsRows(summary) {
			break
		}
		rejected += summary.Int(commit.SummaryRejected)
	}
	return rejected
}
