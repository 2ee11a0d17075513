// Package partitionstats sums up a table's files by partition. It starts from the table's Iceberg partition
// statistics where it has them, and then reads only the manifests that were written since.
package partitionstats

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

// Partition is the statistics of one partition of one spec.
type Partition struct {
	SpecID int
	// Values are the partition's values in the row encoding, by field id. Nulls are absent.
	Values map[int][]byte

	Rows, Files, Bytes             int64
	PositionDeletes, PositionFiles int64
	EqualityDeletes, EqualityFiles int64
	AvroFiles, AvroBytes           int64
	// Smallest and NextSmallest are no larger than the sizes of the two smallest data files. Removing a file does not raise them.
	Smallest, NextSmallest int64
}

// Totals has the statistics of each partition that has files, by partition.Spec.Key.
type Totals map[string]*Partition

// Of sums up files.
func Of(table *catalog.Table, files []catalog.File) Totals {
	t := Totals{}
	for _, file := range files {
		t.add(table, file, +1)
	}
	return t
}

// add counts a file in, with the sign +1, or out, with -1.
func (t Totals) add(table *catalog.Table, file catalog.File, sign int64) {
	key := table.PartitionKey(file)
	if t[key] == nil {
		t[key] = emptyPartitionOf(file)
	}
	p := t[key]

	rows := sign * file.Count()
	switch file.ContentType() {
	case iceberg.EntryContentPosDeletes:
		p.PositionDeletes += rows
		p.PositionFiles += sign
	case iceberg.EntryContentEqDeletes:
		p.EqualityDeletes += rows
		p.EqualityFiles += sign
	default:
		p.addData(file, sign)
	}
	if p.Files+p.PositionFiles+p.EqualityFiles == 0 {
		delete(t, key)
	}
}

func emptyPartitionOf(file catalog.File) *Partition {
	p := &Partition{SpecID: int(file.SpecID()), Values: map[int][]byte{}, Smallest: math.MaxInt64, NextSmallest: math.MaxInt64}
	for id, value := range file.Partition() {
		if value != nil {
			p.Values[id] = partition.AppendValue(nil, value)
		}
	}
	return p
}

func (p *Partition) addData(file catalog.File, sign int64) {
	size := file.FileSizeBytes()
	p.Rows += sign * file.Count()
	p.Files += sign
	p.Bytes += sign * size
	if file.Format() == datafile.Avro {
		p.AvroFiles += sign
		p.AvroBytes += sign * size
	}
	if sign > 0 {
		// NextSmallest comes first, since it may take the old Smallest.
		p.NextSmallest = min(p.NextSmallest, max(p.Smallest, size))
		p.Smallest = min(p.Smallest, size)
	}
}

// Read gives the totals of the table's current snapshot, in the cheapest way that it can.
func Read(ctx context.Context, table *catalog.Table) (Totals, error) {
	if t, err := FromStatistics(ctx, table); t != nil || err != nil {
		return t, err
	}
	files, err := table.LiveFiles(ctx, table.Current())
	return Of(table, files), err
}

// FromStatistics gives the totals of the current snapshot from a statistics file and the commits since. It returns
// nil if the table has no such file that is recent enough to help.
func FromStatistics(ctx context.Context, table *catalog.Table) (Totals, error) {
	stored, since, found := newestStatistics(table)
	if !found {
		return nil, nil
	}
	t, err := readFile(ctx, table, stored)
	if errors.Is(err, errUnusable) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return t, t.follow(ctx, table, since)
}

// newestStatistics looks for statistics of the current snapshot or of a near ancestor. since are the snapshots after
// that one, newest first.
func newestStatistics(table *catalog.Table) (stored catalog.PartitionStatistics, since []*catalog.Snapshot, found bool) {
	const mostSince = 32
	snapshot := table.Current()
	for snapshot != nil && len(since) <= mostSince {
		for _, each := range table.PartitionStatistics {
			if each.SnapshotID == snapshot.ID {
				return each, since, true
			}
		}
		since = append(since, snapshot)
		snapshot = table.Snapshot(snapshot.Parent())
	}
	return stored, nil, false
}

// follow takes in later snapshots, given newest first.
func (t Totals) follow(ctx context.Context, table *catalog.Table, snapshots []*catalog.Snapshot) error {
	for _, snapshot := range slices.Backward(snapshots) {
		added, err := table.AddedFiles(ctx, snapshot)
		if err != nil {
			return err
		}
		removed, err := table.RemovedFiles(ctx, snapshot)
		if err != nil {
			return err
		}
		for _, file := range added {
			t.add(table, file, +1)
		}
		for _, file := range removed {
			t.add(table, file, -1)
		}
	}
	return nil
}
