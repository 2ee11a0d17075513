package rewind

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Standing is where a table stood just after a commit.
type Standing struct {
	commit.Position
	// AllRejected counts the rejects that it had.
	AllRejected int64
}

func (p *Plan) standingAt(ctx context.Context, snapshot *catalog.Snapshot) (Standing, error) {
	if p.Head.Outside {
		return p.standingInSummaries(ctx, snapshot)
	}
	// The metadata file that a commit made stays for as long as the snapshot's files do.
	key := file.VersionKey(p.Head.Name, snapshot.Summary().Int(commit.SummaryVersion))
	data, _, err := p.Head.Files().Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return Standing{}, p.cleanedAway(ctx)
	}
	if err != nil {
		return Standing{}, err
	}
	metadata, err := catalog.ParseMetadata(data, p.Head.Files().URL(key))
	if err != nil {
		return Standing{}, err
	}
	state, err := commit.StateOf(p.Head.With(metadata))
	return Standing{Position: state.Position(), AllRejected: commit.AllRejected(metadata)}, err
}

// standingInSummaries is standingAt for a REST catalog. An engine's commit leaves the table where lakemill's last one did.
func (p *Plan) standingInSummaries(ctx context.Context, snapshot *catalog.Snapshot) (standing Standing, err error) {
	summary := snapshot.Summary()
	if !isLakemills(summary) {
		summary, err = p.lastOwnSummaryBefore(ctx, snapshot)
		if err != nil {
			return standing, err
		}
	}
	if json.Unmarshal([]byte(summary[commit.SummaryPosition]), &standing.Position) != nil {
		return standing, p.Refusal("choose a later snapshot that lakemill made",
			"no commit has recorded where the table stood on its streams at that time")
	}
	standing.AllRejected = summary.Int(commit.SummaryAllRejected)
	standing.Published, err = p.ledgerInSummaries(ctx, snapshot)
	return standing, err
}

// ledgerInSummaries returns the ledger of published files at a snapshot, which the last commit that changed it has.
func (p *Plan) ledgerInSummaries(ctx context.Context, at *catalog.Snapshot) (ledger commit.Published, err error) {
	text := "{}"
	changedSince := false
	var previous int64
	err = p.Head.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		summary := snapshot.Summary()
		recorded := summary[commit.SummaryPublished]
		switch {
		case snapshot.Sequence > at.Sequence:
			changedSince = recorded != ""
		case recorded != "", commit.Previous(snapshot, summary) > previous:
			text = recorded
		}
		previous = snapshot.Sequence
		return !changedSince, nil
	})
	if err != nil || !changedSince {
		return p.State.Published, err
	}
	if json.Unmarshal([]byte(text), &ledger) != nil {
		return ledger, p.Refusal("choose a snapshot from after the last `publish --once`",
			"an engine has expired the commits that say which files had been published by then")
	}
	return ledger, nil
}

func isLakemills(summary catalog.Summary) bool {
	origin := events.Origin(summary[commit.SummaryOrigin])
	return summary[commit.SummaryPosition] != "" || origin == events.OriginWriter || origin == events.OriginUpkeep
}

// lastOwnSummaryBefore returns the summary of lakemill's last commit before a snapshot. That is nil if the history lacks
// a snapshot that may have been a later one. Before lakemill's first commit the table had read nothing.
func (p *Plan) lastOwnSummaryBefore(ctx context.Context, end *catalog.Snapshot) (last catalog.Summary, err error) {
	last = catalog.Summary{commit.SummaryPosition: "{}"}
	var previous int64
	err = p.Head.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		summary := snapshot.Summary()
		if isLakemills(summary) {
			last = summary
		} else if commit.Previous(snapshot, summary) > previous {
			last = nil
		}
		previous = snapshot.Sequence
		return snapshot.ID != end.ID, nil
	})
	return last, err
}

// checkNoRouting refuses to undo a commit that sent or took routed events. The sender would route them a second time,
// and the receiver could not get them again.
func (p *Plan) checkNoRouting() error {
	for _, snapshot := range slices.Backward(p.Undone) {
		if snapshot.Summary()[commit.SummaryRouted] != "" {
			return p.Refusal(NoFurtherThan(snapshot)+"; take rows out of those tables with `lakemill delete`",
				"it has routed events to other tables since then, and they would land there twice")
		}
	}
	if !maps.Equal(p.State.Received, p.Then.Received) {
		return p.Refusal("take rows out with `lakemill delete`",
			"it has taken events since then that another table routed to it, and those are not kept")
	}
	return nil
}
