package manifestfile

import "github.com/apache/iceberg-go"

// EncodeInPlaceOf makes a manifest that stands for another in the snapshots which have that one. It belongs to the same
// snapshot and sequence number, and each entry keeps its status. It returns the manifest's line, and the bytes for url.
func EncodeInPlaceOf(
	original iceberg.ManifestFile, shape Shape, entries []iceberg.ManifestEntry, url string,
) (iceberg.ManifestFile, []byte, error) {
	w, err := NewWriter(shape, original.ManifestContent(), original.SnapshotID())
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		head := entryHead{entry.Status(), new(entry.SnapshotID()), sequenceOf(entry), entry.FileSequenceNum()}
		if err := w.write(head, entry.DataFile()); err != nil {
			return nil, nil, err
		}
	}
	unnumbered, data, err := w.Close(url)
	if err != nil {
		return nil, nil, err
	}
	line, err := Snapshot{ID: original.SnapshotID(), Sequence: original.SequenceNum()}.lineOf(unnumbered)
	return line, data, err
}
