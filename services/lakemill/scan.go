package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/row"
	"github.com/lakemill/lakemill/services/internal/scan"
	"github.com/lakemill/lakemill/services/internal/schema"
	"github.com/lakemill/lakemill/services/internal/store"
)

type scanner struct {
	*access
	added, snapshot, format string
	limit                   int64
}

func scanCommand(a *access) *cobra.Command {
	s := &scanner{access: a}
	cmd := &cobra.Command{
		Use: "scan TABLE", Short: "Prints a table's rows.", Args: arguments(1, 1),
		Example: "  lakemill scan shop.orders --limit 5\n  lakemill scan shop.orders --added 4815162342 --json",
		RunE:    onTable(s.run),
	}
	cmd.Flags().StringVar(&s.added, "added", "", "only the rows that the commit with this `snapshot` id took in, and the keys that it deleted")
	cmd.Flags().StringVar(&s.snapshot, "snapshot", "", "the table as it was at this `snapshot` id")
	cmd.Flags().Int64Var(&s.limit, "limit", -1, "stop after so many rows")
	cmd.Flags().StringVar(&s.format, "format", "table", "table, json or csv")
	return cmd
}

var errEnough = errors.New("the limit is reached")

func (s *scanner) run(ctx context.Context, name events.Table, _ []string) error {
	if s.added != "" && s.snapshot != "" {
		return usagef("give --added or --snapshot, not both")
	}
	if !slices.Contains([]string{"table", "json", "csv"}, s.format) || s.json && s.format == "csv" {
		return usagef("--format takes table, json or csv, and csv does not go with --json")
	}
	table, err := s.table(ctx, name)
	if err != nil {
		return err
	}
	read, root, err := s.choose(ctx, table)
	if err == nil {
		out, left := s.printer(root), s.limit
		err = read(func(r []byte) error {
			if left--; left == -1 {
				return errEnough
			}
			return out.print(r)
		})
		if errors.Is(err, errEnough) {
			err = nil
		}
		err = cmp.Or(err, out.flush())
	}
	if old := cmp.Or(s.added, s.snapshot); errors.Is(err, store.ErrNotFound) && old != "" && old != strconv.FormatInt(table.CurrentSnapshotID, 10) {
		return fault.Lastingf("snapshot.keep.duration says how long a snapshot stays readable", "the files of snapshot %s are gone", old)
	}
	return err
}

// rowSource calls each with every row to print.
type rowSource func(each func([]byte) error) error

// choose gives an older snapshot with the columns that it had: a column may since have got a new id.
func (s *scanner) choose(ctx context.Context, table *catalog.Table) (rowSource, *schema.Field, error) {
	whole := func(snapshot *catalog.Snapshot, root *schema.Field) (rowSource, *schema.Field, error) {
		files, err := table.LiveFiles(ctx, snapshot)
		return func(each func([]byte) error) error { return scan.Files(ctx, table, files, root, each) }, root, err
	}
	asked := cmp.Or(s.added, s.snapshot)
	if asked == "" {
		return whole(table.Current(), table.Columns())
	}
	id, err := strconv.ParseInt(asked, 10, 64)
	if err != nil {
		return nil, nil, usagef("%q is not a snapshot id; `lakemill log %s` lists them", asked, table.Name)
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
	return func(each func([]byte) error) error { return scan.Changes(ctx, table, snapshot, written.Root, each) }, scan.ChangeSchema(snapshot, written.Root), nil
}

type rowPrinter struct {
	print func(r []byte) error
	flush func() error
}

func (s *scanner) printer(root *schema.Field) rowPrinter {
	if s.format == "csv" {
		return csvPrinter(root)
	} else if !s.json && s.format != "json" {
		return gridPrinter(root)
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	return rowPrinter{func(r []byte) error {
		line, _ := row.AppendJSON(out.AvailableBuffer(), root, r, 0)
		_, err := out.Write(append(line, '\n'))
		return err
	}, out.Flush}
}

// gridPrinter aligns a thousand rows at a time, and shortens long values.
func gridPrinter(root *schema.Field) rowPrinter {
	headings := make([]string, len(root.Children))
	for i, column := range root.Children {
		headings[i] = column.Name
	}
	out, rows := newGrid(headings...), 0
	return rowPrinter{func(r []byte) error {
		cells := cellsOf(root, r)
		for i := range cells {
			cells[i] = shorten(cells[i], 48)
		}
		out.add(cells...)
		if rows++; rows%1000 == 0 {
			return out.flush()
		}
		return nil
	}, out.flush}
}

// cellsOf gives each column as text: nested values as JSON, and null as "".
func cellsOf(root *schema.Field, r []byte) []string {
	cells := make([]string, len(root.Children))
	for index, at := row.Tag(r, 0); index >= 0; index, at = row.Tag(r, at) {
		var text []byte
		if column := root.Children[index]; column.Kind.IsPrimitive() {
			text, at = row.AppendText(nil, column.Type, r, at)
		} else {
			text, at = row.AppendJSON(nil, column, r, at)
		}
		cells[index] = string(text)
	}
	return cells
}
