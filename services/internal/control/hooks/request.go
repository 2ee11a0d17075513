package hooks

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// requestFor describes a change to the hooks: its counts, and an action for each file that it adds or removes.
func requestFor(ctx context.Context, head *catalog.Table, change *commit.Change) (events.HookRequest, error) {
	request := events.HookRequest{
		Phase:     "pre",
		Table:     head.Name,
		Operation: change.Operation,
		CommitID:  change.ID,
		AddedRows: change.Rows,
		Rejected:  change.Rejected,
		Rescued:   change.Rescued,
	}
	removed, err := liveFilesAt(ctx, head, change.Remove)
	if err != nil {
		return request, err
	}

	for _, f := range change.Add {
		// The table may not have the change's own spec yet.
		spec := change.Spec
		if int(f.SpecID()) != spec.ID {
			spec = head.Spec(int(f.SpecID()))
		}
		request.Actions = append(request.Actions, action("add", f, spec, change.Columns))
	}
	for _, f := range removed {
		request.Actions = append(request.Actions, action("remove", f, head.Spec(int(f.SpecID())), head.Columns()))
	}
	return request, nil
}

// liveFilesAt returns the table's live files that have one of the paths.
func liveFilesAt(ctx context.Context, head *catalog.Table, paths []string) ([]catalog.File, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	wanted := make(map[string]bool, len(paths))
	for _, path := range paths {
		wanted[path] = true
	}
	live, err := head.LiveFiles(ctx, head.Current())
	return slices.DeleteFunc(live, func(f catalog.File) bool { return !wanted[f.FilePath()] }), err
}

func action(verb string, f catalog.File, spec partition.Spec, root *schema.Field) events.Action {
	return events.Action{
		Action:    verb,
		Path:      f.FilePath(),
		Format:    string(f.Format()),
		Content:   f.ContentName(),
		Partition: spec.Text(f.Partition(), root),
		Rows:      f.Count(),
		Bytes:     f.FileSizeBytes(),
		Columns:   columnStatistics(f, root),
	}
}

// columnStatistics returns a file's statistics by column name. It leaves out what is inside a list or a map.
func columnStatistics(f catalog.File, root *schema.Field) map[string]events.ColumnStatistics {
	nulls := f.NullValueCounts()
	nans := f.NaNValueCounts()
	lower := f.LowerBoundValues()
	upper := f.UpperBoundValues()

	columns := map[string]events.ColumnStatistics{}
	for path := range root.All() {
		column := path.Last()
		nullCount, known := nulls[column.ID]
		if !known || !path.Sortable() {
			continue
		}
		columns[path.Name()] = events.ColumnStatistics{
			Type:  column.String(),
			Nulls: nullCount,
			NaNs:  nans[column.ID],
			Min:   boundJSON(column, lower[column.ID]),
			Max:   boundJSON(column, upper[column.ID]),
		}
	}
	return columns
}

func boundJSON(column *schema.Field, bound []byte) []byte {
	if bound == nil {
		return nil
	}
	text, _ := row.AppendJSON(nil, column, datafile.BoundValue(column.Kind, bound), 0)
	return text
}
