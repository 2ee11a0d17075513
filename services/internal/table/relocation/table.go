package relocation

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// table is the relocation of one name's files. It is for one goroutine.
type table struct {
	*Relocation
	name events.Table
	// versions are the keys of its metadata files, with the newest last.
	versions []string
	// oldRoots are the URLs of the other warehouses that those name.
	oldRoots []string

	// stored has the keys in the table's folder.
	stored map[string]bool
	// lists, manifests and deletes have the files that are done, by their new URL.
	lists     map[string]lacking
	manifests map[string]manifest
	deletes   map[string]deleteFile
	rewritten int64
}

// lacking are the URLs of the files that a list or a manifest needs and the warehouse lacks, which may include its own.
type lacking []string

// findVersions finds the metadata files, and the places that the newest of them and the dropped ones name.
func (t *table) findVersions(ctx context.Context) error {
	dropped, err := file.DroppedVersions(ctx, t.files, t.name)
	if err != nil {
		return err
	}
	numbers, err := file.Versions(ctx, t.files, t.name)
	if err != nil {
		return err
	}
	t.versions = slices.Clone(dropped)
	for _, number := range numbers {
		t.versions = append(t.versions, file.VersionKey(t.name, number))
	}
	if len(t.versions) == 0 {
		return nil
	}

	for _, key := range append(dropped, t.versions[len(t.versions)-1]) {
		metadata, err := t.readMetadata(ctx, key)
		if _, isDamage := errors.AsType[damage](err); isDamage {
			continue // relocate reports it
		}
		if err != nil {
			return err
		}
		root, found := strings.CutSuffix(metadata.Location+"/", "/"+catalog.Folder(t.name))
		if found && root != t.root() && !slices.Contains(t.oldRoots, root) {
			t.oldRoots = append(t.oldRoots, root)
		}
	}
	return nil
}

func (t *table) root() string { return strings.TrimSuffix(t.files.URL(""), "/") }

func (t *table) relocate(ctx context.Context) (Outcome, error) {
	outcome := Outcome{Table: t.name, From: append([]string{}, t.oldRoots...), Missing: []string{}}
	objects, err := t.files.List(ctx, catalog.Folder(t.name))
	if err != nil {
		return outcome, err
	}
	t.stored = map[string]bool{}
	t.lists = map[string]lacking{}
	t.manifests = map[string]manifest{}
	t.deletes = map[string]deleteFile{}
	defer t.forget()
	var views []string
	for _, object := range objects {
		t.stored[object.Key] = true
		if isViewVersion(t.name, object.Key) {
			views = append(views, object.Key)
		}
	}

	missing, err := t.relocateAll(ctx, views)
	slices.Sort(missing)
	outcome.Missing = append(outcome.Missing, slices.Compact(missing)...)
	outcome.Rewritten = t.rewritten
	return outcome, err
}

// relocateAll returns what the newest version lacks. Older versions and dropped tables may lack any file.
func (t *table) relocateAll(ctx context.Context, views []string) (missing lacking, err error) {
	if err := t.relocateArchives(ctx); err != nil {
		return nil, err
	}
	for _, key := range slices.Concat(views, t.versions) {
		missing, err = t.relocateVersion(ctx, key)
		if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

// forget frees the memory of a table that is done.
func (t *table) forget() {
	t.stored = nil
	t.lists = nil
	t.manifests = nil
	t.deletes = nil
}

// keyOf returns the key of the file that a URL of any of the warehouse's places names.
func (t *table) keyOf(url string) (key string, inside bool) {
	roots := append([]string{t.root()}, t.oldRoots...)
	// A warehouse that was written to after an earlier move has files of places that no metadata file has as its location.
	if at := strings.LastIndex(url, "/"+catalog.Folder(t.name)); at >= 0 {
		key = url[at+1:]
		if t.stored[key] || slices.Contains(roots, url[:at]) {
			return key, true
		}
	}
	// One place may lie inside the other, so the longest that fits counts.
	slices.SortFunc(roots, func(a, b string) int { return len(b) - len(a) })
	for _, root := range roots {
		if key, found := strings.CutPrefix(url, root+"/"); found {
			return key, true
		}
	}
	return "", false
}

// newURL leaves any text as it is that names no file of the warehouse.
func (t *table) newURL(url string) string {
	if key, inside := t.keyOf(url); inside {
		return t.files.URL(key)
	}
	return url
}

// has reports whether the warehouse has the file of a URL.
func (t *table) has(ctx context.Context, url string) (bool, error) {
	key, inside := t.keyOf(url)
	if !inside || strings.HasPrefix(key, catalog.Folder(t.name)) {
		return t.stored[key], nil
	}
	_, err := t.files.Stat(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// read returns nil for a file that the warehouse lacks.
func (t *table) read(ctx context.Context, url string) (key string, data []byte, err error) {
	found, err := t.has(ctx, url)
	if !found {
		return "", nil, err
	}
	key, _ = t.keyOf(url)
	data, _, err = t.files.Get(ctx, key)
	return key, data, err
}

func (t *table) write(ctx context.Context, key string, data []byte) error {
	if err := t.mark(); err != nil {
		return err
	}
	t.rewritten++
	return t.files.Put(ctx, key, store.Bytes(data))
}
