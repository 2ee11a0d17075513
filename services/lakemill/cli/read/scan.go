package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

type scanner struct {
	*access.Flags
	added, snapshot, format string
	where                   string
	limit                   int64
	columns                 []string
}

func scanCommand(a *access.Flags) *cobra.Command {
	s := &scanner{Flags: a}
	cmd := &cobra.Command{
		Use: "scan TABLE", Short: "Prints a table's rows.", Args: command.Arguments(1, 1),
		Example: "  lakemill scan shop.orders --limit 5 --columns order_id,customer.country\n" +
			"  lakemill scan shop.orders --where 'row.customer.country == \"NO\" && row.total > 100'\n" +
			"  lakemill scan shop.orders --added 4815162342 --json",
		RunE: command.OnTable(s.run),
	}
	cmd.Flags().StringVar(&s.added, "added", "", "only the rows that the commit with this `snapshot` id took in or deleted; see also changes")
	cmd.Flags().StringVar(&s.snapshot, "snapshot", "", "the table as it was at this `snapshot` id")
	cmd.Flags().StringVar(&s.where, "where", "", "only the rows for which this `condition` in CEL is true, as in row.total > 100")
	cmd.Flags().Int64Var(&s.limit, "limit", -1, "stop after so many rows")
	cmd.Flags().StringVar(&s.format, "format", "table", "table, json or csv")
	cmd.Flags().StringSliceVar(&s.columns, "columns", nil, "only these `columns`, in this order; a nested one has a dotted name")
	command.CompleteWith(cmd, "format", "table", "json", "csv")
	return cmd
}

// errEnough ends a scan that has printed --limit rows.
var errEnough = errors.New("the limit is reached")

func (s *scanner) run(ctx context.Context, name events.Table, _ []string) error {
	if s.added != "" && s.snapshot != "" {
		return command.Usagef("give --added or --snapshot, not both")
	}
	if !slices.Contains([]string{"table", "json", "csv"}, s.format) || s.JSON && s.format == "csv" {
		return command.Usagef("--format takes table, json or csv, and csv does not go with --json")
	}
	table, err := s.Table(ctx, name)
	if err != nil {
		return err
	}
	err = s.print(ctx, table)
	asked := cmp.Or(s.added, s.snapshot)
	isOlder := asked != "" && asked != strconv.FormatInt(table.CurrentSnapshotID, 10)
	if isOlder && errors.Is(err, store.ErrNotFound) {
		return fault.Permanentf("snapshot.keep.duration says how long a snapshot stays readable", "the files of snapshot %s are gone", asked)
	}
	return err
}

func (s *scanner) print(ctx context.Context, table *catalog.Table) error {
	rows, root, err := s.choose(ctx, table)
	if err != nil {
		return err
	}
	out := s.printer(root)
	var printed int64
	err = rows(func(r []byte) error {
		if printed == s.limit {
			return errEnough
		}
		printed++
		return out.print(r)
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	// The rows before an error are printed all the same.
	flushErr := out.flush()
	return cmp.Or(err, flushErr)
}

// rowSource calls each with every row to print.
type rowSource func(each func([]byte) error) error

// choose returns the rows that the flags ask for, and their schema. An older snapshot is read with the schema
// that it had, since a column may have got a new id since then.
func (s *scanner) choose(ctx context.Context, table *catalog.Table) (rowSource, *schema.Field, error) {
	whole := func(snapshot *catalog.Snapshot, root *schema.Field) (rowSource, *schema.Field, error) {
		picked, err := s.pick(root)
		if err != nil {
			return nil, nil, err
		}
		files, err := table.LiveFiles(ctx, snapshot)
		files = picked.files(table, files)
		rows := func(each func([]byte) error) error {
			return scan.Files(ctx, table, files, picked.read, picked.filter(each))
		}
		return rows, picked.shown, err
	}
	asked := cmp.Or(s.added, s.snapshot)
	if asked == "" {
		return whole(table.Current(), table.Columns())
	}
	id, err := strconv.ParseInt(asked, 10, 64)
	if err != nil {
		return nil, nil, command.Usagef("%q is not a snapshot id; `lakemill log %s` lists them", asked, table.Name)
	}
	snapshot, written, err := table.FindSnapshot(ctx, id, 0)
	if err != nil {
		return nil, nil, err
	}
	if snapshot == nil || written == nil {
		return nil, nil, fmt.Errorf("%s has no snapshot %d; `lakemill log %[1]s` lists them", table.Name, id)
	}
	if s.snapshot != "" {
		return whole(snapshot, written.Root)
	}
	picked, err := s.pick(written.Root)
	if err != nil {
		return nil, nil, err
	}
	marked := selection{where: picked.where, read: scan.ChangeSchema(snapshot, picked.read), shown: scan.ChangeSchema(snapshot, picked.shown)}
	changes := func(each func([]byte) error) error {
		return scan.Changes(ctx, table, scan.Version{Snapshot: snapshot, Columns: written.Root}, picked.read, marked.filter(each))
	}
	return changes, marked.shown, nil
}
