package read

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/changes"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

type changesPrinter struct {
	*access.Flags
	after, snapshot snapshotFlag
}

func changesCommand(a *access.Flags) *cobra.Command {
	p := &changesPrinter{Flags: a}
	cmd := &cobra.Command{
		Use: "changes TABLE", Short: "Prints the inserts, upserts and deletes that keep a copy of a table, as JSON Lines.",
		Long: "Prints the inserts, upserts and deletes that keep a copy of a table, as JSON Lines. With no flag it prints each row\n" +
			"as an insert. The last line has the snapshotId to go on from. Status 4 means that the copy must be loaded again.",
		Args: command.Arguments(1, 1),
		Example: "  lakemill changes shop.orders\n" +
			"  lakemill changes shop.orders --after 4815162342\n" +
			"  lakemill changes shop.orders --snapshot 4815162342",
		RunE: command.OnTable(p.run),
	}
	cmd.Flags().Var(&p.after, "after", "all changes since the `snapshot` with this id, or with 0 since the table was made")
	cmd.Flags().Var(&p.snapshot, "snapshot", "only the changes of the commit with this `snapshot` id")
	return cmd
}

func (p *changesPrinter) run(ctx context.Context, name events.Table, _ []string) error {
	if p.after.given && p.snapshot.given {
		return command.Usagef("give --after or --snapshot, not both")
	}
	err := p.print(ctx, name)
	switch {
	case errors.Is(err, changes.ErrGone):
		return fault.New(fault.Permanent, err, fmt.Sprintf("load the table again with `lakemill changes %s`", name))
	case errors.Is(err, changes.ErrNoSnapshot):
		return fault.New(fault.Permanent, err, fmt.Sprintf("`lakemill log %s` lists them", name))
	}
	return err
}

func (p *changesPrinter) print(ctx context.Context, name events.Table) error {
	feed, err := p.feed(ctx, name)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	err = feed.Write(ctx, out, scan.Workspace{})
	// The lines before an error are printed all the same.
	flushErr := out.Flush()
	return cmp.Or(err, flushErr)
}

func (p *changesPrinter) feed(ctx context.Context, name events.Table) (*changes.Feed, error) {
	tables, err := p.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	table, err := catalog.Read(ctx, tables, name)
	switch {
	case errors.Is(err, catalog.ErrNoTable):
		return nil, access.Suggest(ctx, tables, name, err)
	case err != nil:
		return nil, err
	case p.after.given:
		return changes.After(ctx, table, p.after.id)
	case p.snapshot.given:
		return changes.Of(ctx, table, p.snapshot.id)
	}
	return changes.Load(tables, table), nil
}

// snapshotFlag takes a snapshot's id. It refuses an empty value, with which a script would get the whole table by mistake.
type snapshotFlag struct {
	id    int64
	given bool
}

func (f *snapshotFlag) Set(text string) (err error) {
	f.id, err = changes.ParseID(text)
	f.given = true
	return err
}

func (f *snapshotFlag) String() string {
	if !f.given {
		return ""
	}
	return fmt.Sprint(f.id)
}

func (*snapshotFlag) Type() string { return "snapshot" }
