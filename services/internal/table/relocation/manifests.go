package relocation

import (
	"context"
	"errors"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/manifestfile"
)

// manifest is one that is relocated. Its size is 0 if the warehouse lacks it.
type manifest struct {
	size    int64
	missing lacking
}

// edit rewrites a manifest or a list, if any record changes. It returns the file's size, or 0 if there is no such file.
func (t *table) edit(ctx context.Context, url string, edit func(manifestfile.Record) (bool, error)) (size int64, err error) {
	key, data, err := t.read(ctx, url)
	if data == nil || err != nil {
		return 0, err
	}
	var editErr error
	edited, err := manifestfile.Edit(data, func(record manifestfile.Record) (changed bool, _ error) {
		changed, editErr = edit(record)
		return changed, editErr
	})
	switch {
	case editErr != nil:
		return 0, editErr
	case err != nil:
		return 0, damaged(t.files.URL(key), err)
	case edited == nil:
		return int64(len(data)), nil
	}
	return int64(len(edited)), t.write(ctx, key, edited)
}

// relocateList relocates a manifest list and all that it names, and returns what that lacks.
func (t *table) relocateList(ctx context.Context, url string) (missing lacking, err error) {
	url = t.newURL(url)
	if known, done := t.lists[url]; done {
		return known, nil
	}
	size, err := t.edit(ctx, url, func(line manifestfile.Record) (bool, error) {
		r := renaming{table: t}
		path, _ := line["manifest_path"].(string)
		r.rename(&path)
		listed, err := t.relocateManifest(ctx, path)
		missing = append(missing, listed.missing...)
		line["manifest_path"] = path
		if listed.size == 0 || line["manifest_length"] == listed.size {
			return r.changed, err
		}
		line["manifest_length"] = listed.size
		return true, err
	})
	if size == 0 {
		missing = lacking{url}
	}
	t.lists[url] = missing
	return missing, err
}

func (t *table) relocateManifest(ctx context.Context, url string) (m manifest, err error) {
	if known, done := t.manifests[url]; done {
		return known, nil
	}
	m.size, err = t.edit(ctx, url, func(entry manifestfile.Record) (bool, error) {
		file, isRecord := entry["data_file"].(manifestfile.Record)
		if !isRecord {
			return false, damaged(url, errors.New("an entry has no file"))
		}
		changed, err := t.relocateFile(ctx, file)
		if err != nil || entry["status"] == int32(iceberg.EntryStatusDELETED) {
			return changed, err
		}
		path, _ := file["file_path"].(string)
		found, err := t.has(ctx, path)
		if !found {
			m.missing = append(m.missing, path)
		}
		return changed, err
	})
	if m.size == 0 {
		m.missing = lacking{url}
	}
	t.manifests[url] = m
	return m, err
}

// relocateFile edits the field data_file of a manifest's entry.
func (t *table) relocateFile(ctx context.Context, file manifestfile.Record) (changed bool, err error) {
	r := renaming{table: t}
	path, _ := file["file_path"].(string)
	r.rename(&path)
	file["file_path"] = path
	if optional, isSet := file["referenced_data_file"].(map[string]any); isSet {
		target, _ := optional["string"].(string)
		r.rename(&target)
		optional["string"] = target
	}
	if file["content"] == int32(iceberg.EntryContentPosDeletes) {
		err = r.describeDeletes(ctx, file)
	}
	return r.changed, err
}
