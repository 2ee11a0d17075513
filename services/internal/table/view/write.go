package view

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/manifestfile"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// These end the names of a version's metadata file and of its manifest list.
const (
	metadataSuffix = ".metadata.json"
	listSuffix     = ".list.avro"
)

// versionWriter stores the files of one version of a view.
type versionWriter struct {
	Source
	store store.Store
	// prefix starts the key of each file.
	prefix string
	// keys are those of the files that may be stored by now.
	keys []string
}

func (w *versionWriter) put(ctx context.Context, suffix string, data []byte) error {
	w.keys = append(w.keys, w.prefix+suffix)
	return w.store.Put(ctx, w.prefix+suffix, store.Bytes(data))
}

// write stores the version. Its metadata file comes last, so a version that has one is whole.
func (w *versionWriter) write(ctx context.Context) error {
	metadata := w.metadata()
	files, err := w.sortFiles(ctx)
	if err != nil {
		return err
	}
	written, err := w.writeManifests(ctx, metadata, files.relisted)
	if err != nil {
		return err
	}

	fields := w.snapshotFields(w.Table.URL(w.prefix + listSuffix))
	list, _, err := manifestfile.EncodeList(manifestfile.Snapshot{ID: fields.ID, Sequence: fields.Sequence}, append(written, files.reused...))
	if err != nil {
		return err
	}
	if err := w.put(ctx, listSuffix, list); err != nil {
		return err
	}

	setSnapshot(metadata, fields, catalog.TotalsOf(files.all))
	data, err := metadata.Encode()
	if err != nil {
		return err
	}
	return w.put(ctx, metadataSuffix, data)
}

// versionFiles are the files of a version.
type versionFiles struct {
	all []catalog.File
	// reused are the table's manifests that lose no file, and relisted the files that none of those has.
	reused   []iceberg.ManifestFile
	relisted []catalog.File
}

// sortFiles works out which manifests can be used as they are, and which files need new ones.
func (w *versionWriter) sortFiles(ctx context.Context) (versionFiles, error) {
	removed := setOf(w.Removed)
	isRemoved := func(file catalog.File) bool { return removed[file.FilePath()] }

	files := versionFiles{all: slices.Clone(w.Added), relisted: slices.Clone(w.Added)}
	for _, manifest := range w.Manifests {
		staying := slices.DeleteFunc(slices.Clone(manifest.Files), isRemoved)
		files.all = append(files.all, staying...)
		switch len(staying) {
		case 0:
		case len(manifest.Files):
			files.reused = append(files.reused, manifest.ManifestFile)
		default:
			// Engines need the files' statistics, so the manifest is read again.
			err := w.Table.EachLiveFile(ctx, manifest.ManifestFile, func(file catalog.File) error {
				if !isRemoved(file) {
					files.relisted = append(files.relisted, file)
				}
				return nil
			})
			if err != nil {
				return files, err
			}
		}
	}
	return files, nil
}

// writeManifests stores one manifest for each kind of the files.
func (w *versionWriter) writeManifests(
	ctx context.Context, metadata *catalog.Metadata, files []catalog.File,
) ([]iceberg.ManifestFile, error) {
	var manifests []iceberg.ManifestFile
	for kind, files := range commit.ByManifestKind(files) {
		writer, err := w.listFiles(metadata, kind, files)
		if err != nil {
			return nil, err
		}
		suffix := fmt.Sprintf(".manifest%d.avro", len(manifests))
		manifest, data, err := writer.Close(w.Table.URL(w.prefix + suffix))
		if err != nil {
			return nil, err
		}
		if err := w.put(ctx, suffix, data); err != nil {
			return nil, err
		}
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

// listFiles returns a manifest that has the files. Each keeps its sequence number, so the same deletes apply to it.
func (w *versionWriter) listFiles(
	metadata *catalog.Metadata, kind commit.ManifestKind, files []catalog.File,
) (*manifestfile.Writer, error) {
	shape, err := metadata.ManifestShape(kind.SpecID)
	if err != nil {
		return nil, err
	}
	snapshotID := w.Table.CurrentSnapshotID
	writer, err := manifestfile.NewWriter(shape, kind.Content, snapshotID)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if err := writer.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &snapshotID, &file.Sequence, nil, file.DataFile)); err != nil {
			return nil, err
		}
	}
	return writer, nil
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return set
}
