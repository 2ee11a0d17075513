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

// Partition is the totals of one partition of one spec.
type Partition struct {
	SpecID int
	// Values are the partition's values as those of a row, by field id. Nulls are absent.
	Values map[int][]byte

	Rows, Files, Bytes             int64
	PositionDeletes, PositionFiles int64
	EqualityDeletes, EqualityFiles int64
	AvroFiles, AvroBytes           int64
	// Smallest and NextSmallest are no larger than the two smallest data files.
	Smallest, NextSmallest int64
}

// Totals are by partition.Spec.Key.
type Totals map[string]*Partition

// Of sums up files.
func Of(table *catalog.Table, files []catalog.File) Totals {
	t := Totals{}
	for _, file := range files {
		t.add(table, file, 1)
	}
	return t
}

func (t Totals) add(table *catalog.Table, file catalog.File, sign int64) {
	key := table.PartitionKey(file)
	p := t[key]
	if p == nil {
		p = &Partition{SpecID: int(file.SpecID()), Values: map[int][]byte{}, Smallest: math.MaxInt64, NextSmallest: math.MaxInt64}
		for id, value := range file.Partition() {
			if value != nil {
				p.Values[id] = partition.AppendValue(nil, value)
			}
		}
		t[key] = p
	}
	rows, size := sign*file.Count(), file.FileSizeBytes()
	switch file.ContentType() {
	case iceberg.EntryContentPosDeletes:
		p.PositionDeletes, p.PositionFiles = p.PositionDeletes+rows, p.PositionFiles+sign
	case iceberg.EntryContentEqDeletes:
		p.EqualityDeletes, p.EqualityFiles = p.EqualityDeletes+rows, p.EqualityFiles+sign
	default:
		p.Rows, p.Files, p.Bytes = p.Rows+rows, p.Files+sign, p.Bytes+sign*size
		if file.Format() == datafile.Avro {
			p.AvroFiles, p.AvroBytes = p.AvroFiles+sign, p.AvroBytes+sign*size
		}
		if sign > 0 {
			p.Smallest, p.NextSmallest = min(p.Smallest, size), min(p.NextSmallest, max(p.Smallest, size))
		}
	}
	if p.Files+p.PositionFiles+p.EqualityFiles == 0 {
		delete(t, key)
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

// FromStatistics returns nil if the table has no statistics that are recent enough to help.
func FromStatistics(ctx context.Context, table *catalog.Table) (Totals, error) {
	const mostSince = 32
	var since []*catalog.Snapshot
	for snapshot := table.Current(); snapshot != nil && len(since) <= mostSince; {
		at := slices.IndexFunc(table.PartitionStatistics, func(s catalog.PartitionStatistics) bool { return s.SnapshotID == snapshot.ID })
		if at >= 0 {
			t, err := readFile(ctx, table, table.PartitionStatistics[at])
			if errors.Is(err, errUnusable) {
				return nil, nil
			} else if err != nil {
				return nil, err
			}
			return t, t.follow(ctx, table, since)
		}
		if since = append(since, snapshot); snapshot.ParentID == nil {
			break
		}
		snapshot = table.Snapshot(*snapshot.ParentID)
	}
	return nil, nil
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
			t.add(table, file, 1)
		}
		for _, file := range removed {
			t.add(table, file, -1)
		}
	}
	return nil
}
