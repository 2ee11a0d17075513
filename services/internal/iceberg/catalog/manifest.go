package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/apache/iceberg-go"
	lru "github.com/hashicorp/golang-lru/v2"
)

type manifestList struct {
	url       string
	manifests []iceberg.ManifestFile
}

// Manifests reads a snapshot's manifest list. The caller must not change the result. A nil
// snapshot has no manifests.
func (t *Table) Manifests(ctx context.Context, snapshot *Snapshot) ([]iceberg.ManifestFile, error) {
	if snapshot == nil {
		return nil, nil
	}
	if last := t.lastList.Load(); last != nil && last.url == snapshot.ManifestList {
		return last.manifests, nil
	}
	data, err := t.read(ctx, snapshot.ManifestList)
	if err != nil {
		return nil, err
	}
	return t.RememberList(snapshot.ManifestList, data)
}

// RememberList parses a manifest list, and saves the next call of Manifests from fetching it.
func (t *Table) RememberList(url string, data []byte) ([]iceberg.ManifestFile, error) {
	manifests, err := iceberg.ReadManifestList(bytes.NewReader(data))
	if err != nil {
		return nil, Damaged(url, err)
	}
	t.lastList.Store(&manifestList{url, manifests})
	return manifests, nil
}

// written has the last small manifests that this process wrote, by URL, since it soon reads them again to
// announce, merge and compact. A manifest never changes.
var written, _ = lru.New[string, []byte](256)

// RememberManifest may save Entries from fetching a manifest.
func RememberManifest(url string, data []byte) {
	if len(data) <= 16<<10 {
		written.Add(url, slices.Clone(data))
	}
}

// Entries calls each with every entry of a manifest, deleted ones too.
func (t *Table) Entries(ctx context.Context, manifest iceberg.ManifestFile, each func(iceberg.ManifestEntry) error) (err error) {
	data, known := written.Get(manifest.FilePath())
	if !known {
		if data, err = t.read(ctx, manifest.FilePath()); err != nil {
			return err
		}
	}
	reader, err := iceberg.NewManifestReader(manifest, bytes.NewReader(data))
	if err != nil {
		return Damaged(manifest.FilePath(), err)
	}
	defer reader.Close()
	for {
		entry, err := reader.ReadEntry()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return Damaged(manifest.FilePath(), err)
		}
		if err := each(entry); err != nil {
			return err
		}
	}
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

// collect returns files in the order in which their rows were committed.
func (t *Table) collect(ctx context.Context, snapshot *Snapshot, open func(iceberg.ManifestFile) bool, keep func(iceberg.ManifestEntry) bool) ([]File, error) {
	manifests, err := t.Manifests(ctx, snapshot)
	var files []File
	for _, manifest := range manifests {
		if err != nil || !open(manifest) {
			continue
		}
		err = t.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
			if keep(entry) {
				files = append(files, File{entry.DataFile(), entry.SequenceNum()})
			}
			return nil
		})
	}
	slices.SortStableFunc(files, func(a, b File) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return files, err
}
