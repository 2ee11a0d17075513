package commit

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

// Keyed is what a commit to a keyed table adds to a change.
type Keyed struct {
	// Key has the field ids of the record key.
	Key []int
	// MergedBy has the field ids of the columns by whose values a batch's rows and tombstones have replaced stored rows.
	// It is nil for any other change, and for a key that is unique within a partition by a transform.
	MergedBy []int
	// Rows counts the table's rows afterwards, which Iceberg's totals do not while there are delete files.
	Rows int64
	// TombstoneFile is the name of the commit's tombstone file, or "".
	TombstoneFile string
	// Truncated is set if the batch has a truncate.
	Truncated bool
	// Scoped is set if the equality deletes reach only the partitions of the change's spec.
	Scoped bool
	// Global is the unpartitioned spec of equality deletes that reach every partition. It is nil if the deletes
	// have the change's own spec.
	Global *partition.Spec
}

// Since returns the snapshots of main after the one with an id, oldest first. With catalog.NoSnapshot it returns all.
// It reports false if main does not lead back there within the metadata.
func Since(head *catalog.Table, id int64) (line []*catalog.Snapshot, ok bool) {
	for at := head.CurrentSnapshotID; at != id; {
		snapshot := head.Snapshot(at)
		if snapshot == nil {
			return nil, false
		}
		line = append(line, snapshot)
		at = snapshot.Parent()
	}
	slices.Reverse(line)
	return line, true
}

// checkKeyed refuses a keyed or deduplicated batch if the table no longer has the rows that the batch was merged with.
func checkKeyed(head *catalog.Table, _ State, c *Change) error {
	if c.Keyed == nil && !c.Deduplicated {
		return nil
	}
	line, ok := Since(head, c.Write.snapshotID)
	if !ok || slices.ContainsFunc(line, func(s *catalog.Snapshot) bool { return !KeepsRows(s.Summary()) }) {
		return stale("its rows changed while the batch was merged")
	}
	if c.Keyed == nil {
		return nil
	}
	if g := c.Keyed.Global; g != nil && len(head.Spec(g.ID).Fields) > 0 {
		return stale("the partition spec %d means something else now", g.ID)
	}
	return nil
}

// OneSpec reports whether every data file in the manifests is of a spec.
func OneSpec(manifests []iceberg.ManifestFile, id int) bool {
	return !slices.ContainsFunc(manifests, func(m iceberg.ManifestFile) bool {
		return m.ManifestContent() == iceberg.ManifestContentData && liveEntries(m) > 0 && int(m.PartitionSpecID()) != id
	})
}
