package catalog

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// RelistingProperty is the table property that holds the table's last Relisting.
const RelistingProperty = "lakemill.relisting"

// Relisting says that an erasure has given each snapshot up to a sequence number another manifest list.
//
// The archive still names the former lists, and History puts the new ones in their place. So one commit changes the
// whole history, and whoever has an earlier version of the table sees none of the change.
type Relisting struct {
	Through int64 `json:"through"`
	// Prefix starts the key of each list, below the table's folder.
	Prefix string `json:"prefix"`
}

// ListKey is the key of a snapshot's new manifest list. A snapshot that had expired has no such file.
func (r Relisting) ListKey(table *Table, snapshotID int64) string {
	return Folder(table.Name) + r.Prefix + strconv.FormatInt(snapshotID, 10) + ".avro"
}

// Store writes the relisting into metadata.
func (r Relisting) Store(m *Metadata) error {
	data, err := store.EncodeRecord(r)
	m.Properties[RelistingProperty] = string(data)
	return err
}

// SameLists reports whether no erasure has come between two versions of a table. Whatever was worked out from the
// manifests of the earlier one is void otherwise.
func SameLists(a, b *Table) bool {
	return a.Properties[RelistingProperty] == b.Properties[RelistingProperty]
}

// applyRelisting gives snapshots that were just read from the archive their present manifest lists.
func (t *Table) applyRelisting(archived []*Snapshot) error {
	stored, ok := t.Properties[RelistingProperty]
	if !ok {
		return nil
	}
	var relisting Relisting
	if err := store.DecodeRecord([]byte(stored), "the property "+RelistingProperty+" of "+string(t.Name), &relisting); err != nil {
		return err
	}
	for _, snapshot := range archived {
		if snapshot.Sequence <= relisting.Through {
			snapshot.ManifestList = t.URL(relisting.ListKey(t, snapshot.ID))
		}
	}
	return nil
}

// partitionSummaryPrefix starts the keys under which an engine may count a commit's changes by partition value.
const partitionSummaryPrefix = "partitions."

// WithoutPartitionValues returns the snapshot with a summary that names no partition.
func (s *Snapshot) WithoutPartitionValues() *Snapshot {
	if !s.namesPartitions() {
		return s
	}
	summary := s.Summary()
	for key := range summary {
		if strings.HasPrefix(key, partitionSummaryPrefix) {
			delete(summary, key)
		}
	}
	return NewSnapshot(s.SnapshotFields, summary)
}

func (s *Snapshot) namesPartitions() bool {
	return bytes.Contains(s.RawSummary, []byte(`"`+partitionSummaryPrefix))
}

// RemoveArchivedPartitionValues applies WithoutPartitionValues to the snapshots in the table's archive.
func (t *Table) RemoveArchivedPartitionValues(ctx context.Context, files store.Store) error {
	objects, err := files.List(ctx, t.ArchiveFolder())
	if err != nil {
		return err
	}
	for _, object := range objects {
		if _, _, ok := segmentRange(object.Key); !ok {
			continue
		}
		var stored segment
		if err := store.ReadRecord(ctx, files, object.Key, &stored); err != nil {
			return err
		}
		if !slices.ContainsFunc(stored.Snapshots, (*Snapshot).namesPartitions) {
			continue
		}
		for i, snapshot := range stored.Snapshots {
			stored.Snapshots[i] = snapshot.WithoutPartitionValues()
		}
		data, err := store.EncodeRecord(stored)
		if err != nil {
			return err
		}
		if err := files.Put(ctx, object.Key, store.Bytes(data)); err != nil {
			return err
		}
	}
	return nil
}
