package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	configresolver "github.com/lakemill/lakemill/services/config-resolver"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/ingest/audit"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func auditCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "audit TABLE", Short: "Compares a table's commits with the messages that its streams still hold; exits 1 on a difference.",
		Args: arguments(1, 1), Example: "  lakemill audit shop.orders\n  lakemill audit shop.orders --json",
		RunE: onTable(func(ctx context.Context, name events.Table, _ []string) error {
			report, err := auditTable(ctx, a, name)
			if err != nil {
				return err
			}
			if a.json {
				err = printJSON(report)
			} else {
				printAudit(report)
			}
			if report.Missing > 0 {
				return errors.Join(err, quietExit(exitFailed))
			}
			return err
		}),
	}
}

func auditTable(ctx context.Context, a *access, name events.Table) (*audit.Report, error) {
	b, err := a.bus()
	if err != nil {
		return nil, err
	}
	table, err := a.table(ctx, name)
	if err != nil {
		return nil, err
	}
	state, err := commit.StateOf(table)
	if err != nil {
		return nil, err
	}
	auditor := audit.Auditor{Bus: b, Table: table}
	s, _, err := config.Shown(ctx, b, name)
	if err != nil {
		s, err = configresolver.StoredSettings(ctx, table.Files(), name)
	}
	// Without the settings, a keyed table may be Debezium's, whose tombstones are no events.
	debezium := state.Key != nil
	if err == nil {
		auditor.Source = new(s.Source())
		debezium = s.Debezium
	}
	format := decode.JSON
	if debezium {
		format = decode.Debezium
	}
	if auditor.CountEvents, err = decode.EventCounter(format); err != nil {
		return nil, err
	}
	return auditor.Run(ctx)
}

func printAudit(report *audit.Report) {
	for _, r := range report.Differences {
		say("missing: %d of %s; %s", r.Missing, describeRange(r), r.Reason)
	}
	for _, r := range report.Unjudged {
		say("not judged: %s; %s", describeRange(r), r.Reason)
	}
	held := counted(int64(report.Messages), "message")
	summary := fmt.Sprintf("%s: its position is past %s that its streams still hold; %d missing", report.Table, held, report.Missing)
	if len(report.Unjudged) > 0 {
		summary += ", " + counted(int64(len(report.Unjudged)), "range") + " not judged"
	}
	say("%s", summary)
}

func describeRange(r audit.Range) string {
	if r.Messages == 0 {
		return r.Stream
	}
	return fmt.Sprintf("%s in %s, sequences %d to %d", counted(int64(r.Messages), "message"), r.Stream, r.FirstSequence, r.LastSequence)
}
