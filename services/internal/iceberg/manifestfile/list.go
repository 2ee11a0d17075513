package manifestfile

import (
	"fmt"
	"strconv"

	"github.com/apache/iceberg-go"
)

// unassigned is the sequence number of a manifest, or of an entry, that has yet to get that of its commit.
const unassigned = -1

// Snapshot is what a manifest list says of its snapshot.
type Snapshot struct {
	ID       int64
	ParentID *int64
	Sequence int64
}

// EncodeList returns a snapshot's manifest list, and the manifests as a reader of that list gets them.
// Those that the snapshot has added get its sequence number.
func EncodeList(snapshot Snapshot, manifests []iceberg.ManifestFile) (data []byte, listed []iceberg.ManifestFile, err error) {
	records, err := listLayout()
	if err != nil {
		return nil, nil, err
	}
	parent := "null"
	if snapshot.ParentID != nil {
		parent = strconv.FormatInt(*snapshot.ParentID, 10)
	}
	out := newContainer(records, map[string]string{
		"snapshot-id":        strconv.FormatInt(snapshot.ID, 10),
		"sequence-number":    strconv.FormatInt(snapshot.Sequence, 10),
		"parent-snapshot-id": parent,
	})

	for _, manifest := range manifests {
		line, err := snapshot.lineOf(manifest)
		if err != nil {
			return nil, nil, err
		}
		out.block, err = records.schema.AppendEncode(out.block, line)
		if err != nil {
			return nil, nil, err
		}
		out.endRecord()
		listed = append(listed, line)
	}
	return out.close(), listed, nil
}

// lineOf returns a manifest as the snapshot lists it. It leaves its argument as it is, since a retry lists that again.
func (s Snapshot) lineOf(m iceberg.ManifestFile) (iceberg.ManifestFile, error) {
	if m.Version() > formatVersion {
		return nil, fmt.Errorf("%s is of format version %d", m.FilePath(), m.Version())
	}
	sequence := m.SequenceNum()
	least := m.MinSequenceNum()
	if sequence != unassigned && least != unassigned {
		if m.Version() == formatVersion {
			return m, nil
		}
	} else if m.SnapshotID() != s.ID {
		return nil, fmt.Errorf("%s has no sequence number, and is not of the snapshot %d", m.FilePath(), s.ID)
	}
	if sequence == unassigned {
		sequence = s.Sequence
	}
	if least == unassigned {
		least = s.Sequence
	}

	line := iceberg.NewManifestFile(formatVersion, m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID())
	line.SequenceNum(sequence, least).Content(m.ManifestContent()).Partitions(m.Partitions()).KeyMetadata(m.KeyMetadata())
	line.AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles())
	line.AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows())
	return line.Build(), nil
}
