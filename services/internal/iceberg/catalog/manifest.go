package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/manifestfile"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Manifests reads a snapshot's manifest list. The caller must not change the result. A nil
// snapshot has no manifests.
func (t *Table) Manifests(ctx context.Context, snapshot *Snapshot) ([]iceberg.ManifestFile, error) {
	if snapshot == nil {
		return nil, nil
	}
	if manifests, known := t.lastList.byURL.Get(snapshot.ManifestList); known {
		return manifests, nil
	}
	data, err := t.read(ctx, snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, Damaged(snapshot.ManifestList, err)
	}
	t.lastList.byURL.Add(snapshot.ManifestList, manifests)
	return manifests, nil
}

// EncodeList returns the manifest list of a new snapshot, and saves the next call of Manifests from fetching it.
func (t *Table) EncodeList(snapshot SnapshotFields, manifests []iceberg.ManifestFile) ([]byte, error) {
	of := manifestfile.Snapshot{ID: snapshot.ID, ParentID: snapshot.ParentID, Sequence: snapshot.Sequence}
	data, listed, err := manifestfile.EncodeList(of, manifests)
	if err != nil {
		return nil, err
	}
	t.lastList.byURL.Add(snapshot.ManifestList, listed)
	return data, nil
}

// ManifestShape is what a new manifest of a partition spec says of the table.
func (m *Metadata) ManifestShape(specID int32) (shape manifestfile.Shape, err error) {
	current := m.SchemaByID(m.CurrentSchemaID)
	if current == nil {
		return shape, errors.New("the table has no schema")
	}
	shape.Spec, err = m.Spec(int(specID)).Iceberg()
	if err != nil {
		return shape, err
	}
	shape.Schema, err = current.Iceberg()
	if err != nil {
		return shape, err
	}
	shape.SchemaJSON, err = current.MarshalJSON()
	return shape, err
}

// Entries calls each with every entry of a manifest, deleted ones too.
func (t *Table) Entries(ctx context.Context, manifest iceberg.ManifestFile, each func(iceberg.ManifestEntry) error) error {
	data, err := t.readManifest(ctx, manifest.FilePath())
	if err != nil {
		return err
	}
	return t.decodeEntries(manifest, data, each)
}

// EntriesOfAll is Entries for one manifest after another. It fetches several at once.
func (t *Table) EntriesOfAll(ctx context.Context, manifests []iceberg.ManifestFile, each func(iceberg.ManifestEntry) error) error {
	const atOnce = 16
	for chunk := range slices.Chunk(manifests, atOnce) {
		contents := make([][]byte, len(chunk))
		var reads errgroup.Group
		for i, manifest := range chunk {
			read := func() (err error) {
				contents[i], err = t.readManifest(ctx, manifest.FilePath())
				return err
			}
			reads.Go(func() error { return fault.Guard(read) })
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for i, manifest := range chunk {
			if err := t.decodeEntries(manifest, contents[i], each); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Table) decodeEntries(manifest iceberg.ManifestFile, data []byte, each func(iceberg.ManifestEntry) error) error {
	entries, decoded := t.decodeSmall(manifest, data)
	if !decoded {
		return streamEntries(manifest, data, each)
	}
	for _, entry := range entries {
		if err := each(entry); err != nil {
			return err
		}
	}
	return nil
}

// decodeSmall is manifestfile.DecodeSmall for a manifest of the table.
func (t *Table) decodeSmall(manifest iceberg.ManifestFile, data []byte) ([]iceberg.ManifestEntry, bool) {
	shape, err := t.ManifestShape(manifest.PartitionSpecID())
	if err != nil {
		return nil, false
	}
	return manifestfile.DecodeSmall(shape, manifest, data)
}

// streamEntries reads any manifest, by the schema in its header.
func streamEntries(manifest iceberg.ManifestFile, data []byte, each func(iceberg.ManifestEntry) error) error {
	reader, err := iceberg.NewManifestReader(manifest, bytes.NewReader(data))
	if err != nil {
		return Damaged(manifest.FilePath(), err)
	}
	defer reader.Close()

	for {
		entry, err := reader.ReadEntry()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return Damaged(manifest.FilePath(), err)
		}
		if err := each(entry); err != nil {
			return err
		}
	}
}

func (t *Table) readManifest(ctx context.Context, url string) ([]byte, error) {
	if data, known := writtenManifests.byURL.Get(url); known {
		return data, nil
	}
	return t.read(ctx, url)
}

// EachLiveFile calls each with the files that a manifest lists as added or existing.
func (t *Table) EachLiveFile(ctx context.Context, manifest iceberg.ManifestFile, each func(File) error) error {
	return t.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
		if entry.Status() == iceberg.EntryStatusDELETED {
			return nil
		}
		return each(FileOf(entry))
	})
}

// FileOf returns the file of a manifest's entry.
func FileOf(entry iceberg.ManifestEntry) File {
	return File{DataFile: entry.DataFile(), Sequence: entry.SequenceNum()}
}

// HasManifest reports whether a manifest is in a list.
func HasManifest(list []iceberg.ManifestFile, manifest iceberg.ManifestFile) bool {
	return slices.ContainsFunc(list, func(listed iceberg.ManifestFile) bool { return listed.FilePath() == manifest.FilePath() })
}

// LiveFiles returns the files that make up a snapshot.
func (t *Table) LiveFiles(ctx context.Context, snapshot *Snapshot) ([]File, error) {
	return t.collect(ctx, snapshot,
		func(m iceberg.ManifestFile) bool { return m.HasAddedFiles() || m.HasExistingFiles() },
		func(e iceberg.ManifestEntry) bool { return e.Status() != iceberg.EntryStatusDELETED })
}

// AddedFiles returns the files that a snapshot added.
func (t *Table) AddedFiles(ctx context.Context, snapshot *Snapshot) ([]File, error) {
	return t.collect(ctx, snapshot,
		func(m iceberg.ManifestFile) bool { return m.SnapshotID() == snapshot.ID && m.HasAddedFiles() },
		func(e iceberg.ManifestEntry) bool { return e.Status() == iceberg.EntryStatusADDED })
}

// RemovedFiles returns the files that a snapshot removed.
func (t *Table) RemovedFiles(ctx context.Context, snapshot *Snapshot) ([]File, error) {
	return t.collect(ctx, snapshot,
		func(m iceberg.ManifestFile) bool { return m.SnapshotID() == snapshot.ID && m.DeletedDataFiles() > 0 },
		func(e iceberg.ManifestEntry) bool { return e.Status() == iceberg.EntryStatusDELETED })
}

// collect opens some of a snapshot's manifests, and keeps some of their entries. It returns the files in the order in
// which their rows were committed.
func (t *Table) collect(
	ctx context.Context, snapshot *Snapshot, open func(iceberg.ManifestFile) bool, keep func(iceberg.ManifestEntry) bool,
) ([]File, error) {
	manifests, err := t.Manifests(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, manifest := range manifests {
		if !open(manifest) {
			continue
		}
		err = t.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
			if keep(entry) {
				files = append(files, FileOf(entry))
			}
			return nil
		})
		if err != nil {
			break
		}
	}
	SortBySequence(files)
	return files, err
}

// SortBySequence puts files into the order in which their rows were committed.
func SortBySequence(files []File) {
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(a.Sequence, b.Sequence) })
}
