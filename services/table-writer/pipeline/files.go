package pipeline

import (
	"errors"
	"iter"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// encodedFile is a data file or a delete file that is not stored yet.
type encodedFile struct {
	data      *spool
	partition partition.Values
	summary   datafile.Summary
	kind      fileKind
}

// fileKind is what the files of one call of encodeRows have in common.
type fileKind struct {
	content catalog.Content
	format  datafile.Format
	spec    partition.Spec
	// columns are those of the rows.
	columns *schema.Field
	// stored are the columns that the files get, or nil for all.
	stored *schema.Field
}

// dataFiles is the kind of the files that hold a change's new rows.
func dataFiles(s *settings.Table, change *commit.Change) fileKind {
	return fileKind{format: s.LandingFormat, spec: change.Spec, columns: change.Columns}
}

// dataFiles is the kind of the files that hold the batch's new rows. Those of a staged copy are not the change's.
func (b *batch) dataFiles(s *settings.Table) fileKind {
	if b.segments.stages() {
		return fileKind{format: s.LandingFormat, spec: b.segments.spec, columns: b.rows.Schema}
	}
	return dataFiles(s, &b.change)
}

// encodeRows adds a file to the batch for each partition of the rows, of which there must be at least one. It writes
// one partition after another, so that memory does not grow with their number.
// It returns each row's index among the new files, or nil if the spec has no partitions.
func (b *batch) encodeRows(kind fileKind, rows iter.Seq[[]byte]) (fileOfRow []uint32, err error) {
	if len(kind.spec.Fields) == 0 {
		return nil, b.encodeFile(kind, nil, rows)
	}
	groups, fileOfRow, err := groupByPartition(kind, rows, b.mostPartitions)
	if errors.Is(err, errPastMost) {
		return nil, b.tooManyPartitions(kind)
	}
	if err != nil {
		return nil, err
	}
	for _, group := range groups {
		if err := b.encodeFile(kind, group.values, slices.Values(group.rows)); err != nil {
			return nil, err
		}
	}
	return fileOfRow, nil
}

// partitionRows is the rows of one partition.
type partitionRows struct {
	values partition.Values
	count  int
	rows   [][]byte
}

var errPastMost = errors.New("the rows have more partitions than they may")

// groupByPartition returns the partitions in the order of their first rows, and each row's index among them. It returns
// errPastMost as soon as there are more than most.
// It goes through the rows twice, first to count them, since lists that grew would take twice the memory.
func groupByPartition(kind fileKind, rows iter.Seq[[]byte], most int) (groups []*partitionRows, indexOfRow []uint32, err error) {
	splitter, err := partition.NewSplitter(kind.spec, kind.columns)
	if err != nil {
		return nil, nil, err
	}
	indexByKey := map[string]uint32{}
	for r := range rows {
		key := splitter.Key(r)
		index, known := indexByKey[string(key)]
		if !known {
			if len(groups) == most {
				return nil, nil, errPastMost
			}
			index = uint32(len(groups))
			indexByKey[string(key)] = index
			groups = append(groups, &partitionRows{values: splitter.Values()})
		}
		groups[index].count++
		indexOfRow = append(indexOfRow, index)
	}

	for _, group := range groups {
		group.rows = make([][]byte, 0, group.count)
	}
	remaining := indexOfRow
	for r := range rows {
		group := groups[remaining[0]]
		group.rows = append(group.rows, r)
		remaining = remaining[1:]
	}
	return groups, indexOfRow, nil
}

func (b *batch) encodeFile(kind fileKind, values partition.Values, rows iter.Seq[[]byte]) error {
	columns := kind.columns
	var projection *row.Projection
	if kind.stored != nil {
		columns = kind.stored
		projection = row.Project(kind.columns, kind.stored)
	}
	data := new(spool)
	writer, err := datafile.NewWriter(kind.format, data, columns)
	if err != nil {
		return err
	}

	var projected []byte
	for r := range rows {
		if projection != nil {
			projected = projection.Append(projected[:0], r)
			r = projected
		}
		if err := writer.Write(r); err != nil {
			return err
		}
	}
	summary, err := writer.Close()
	b.files = append(b.files, encodedFile{data: data, partition: values, summary: summary, kind: kind})
	return err
}
