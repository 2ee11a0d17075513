package read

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
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

func auditCommand(a *access.Flags) *cobra.Command {
	return &cobra.Command{
		Use: "audit TABLE", Short: "Compares a table's commits with the messages that its streams still hold; exits 1 on a difference.",
		Args: command.Arguments(1, 1), Example: "  lakemill audit shop.orders\n  lakemill audit shop.orders --json",
		RunE: command.OnTable(func(ctx context.Context, name events.Table, _ []string) error {
			report, err := auditTable(ctx, a, name)
			if err != nil {
				return err
			}
			if a.JSON {
				err = terminal.PrintJSON(report)
			} else {
				printAudit(report)
			}
			if report.Missing > 0 {
				return errors.Join(err, command.QuietExit(command.ExitFailed))
			}
			return err
		}),
	}
}

func auditTable(ctx context.Context, a *access.Flags, name events.Table) (*audit.Report, error) {
	b, err := a.Bus()
	if err != nil {
		return nil, err
	}
	table, err := a.Table(ctx, name)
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
	var options decode.Options
	if state.Key != nil {
		options.Envelope = decode.Debezium
	}
	if err == nil {
		auditor.Source = new(s.Source())
		options = s.DecodeOptions()
	}
	auditor.CountEvents, err = decode.EventCounter(options)
	if err != nil {
		return nil, err
	}
	return auditor.Run(ctx)
}

func printAudit(report *audit.Report) {
	for _, r := range report.Differences {
		terminal.Say("missing: %d of %s; %s", r.Missing, describeRange(r), r.Reason)
	}
	for _, r := range report.Unjudged {
		terminal.Say("not judged: %s; %s", describeRange(r), r.Reason)
	}
	held := terminal.Counted(int64(report.Messages), "message")
	summary := fmt.Sprintf("%s: its checkpoint is past %s that its streams still hold; %d missing", report.Table, held, report.Missing)
	if len(report.Unjudged) > 0 {
		summary += ", " + terminal.Counted(int64(len(report.Unjudged)), "range") + " not judged"
	}
	if report.Filtered > 0 {
		summary += "; " + terminal.Counted(report.Filtered, "event") + " filtered"
	}
	if report.Duplicates > 0 {
		summary += "; " + terminal.Counted(report.Duplicates, "duplicate") + " dropped"
	}
	if report.Routed > 0 {
		summary += "; " + terminal.Counted(report.Routed, "event") + " routed to other tables"
	}
	terminal.Say("%s", summary)
}

func describeRange(r audit.Range) string {
	if r.Messages == 0 {
		return r.Stream
	}
	messages := terminal.Counted(int64(r.Messages), "message")
	return fmt.Sprintf("%s in %s, sequences %d to %d", messages, r.Stream, r.FirstSequence, r.LastSequence)
}
