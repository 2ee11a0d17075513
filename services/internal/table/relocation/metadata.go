package relocation

import (
	"context"
	"encoding/json"
	"path"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

func isViewVersion(name events.Table, key string) bool {
	return strings.HasPrefix(key, view.Folders(name)) && strings.HasSuffix(key, ".metadata.json")
}

func (t *table) readMetadata(ctx context.Context, key string) (*catalog.Metadata, error) {
	data, _, err := t.files.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	metadata, err := catalog.ParseMetadata(data, t.files.URL(key))
	if err != nil {
		return nil, damage{err}
	}
	return metadata, nil
}

// renaming gives URLs their new form, and notes whether that has changed any.
type renaming struct {
	*table
	changed bool
}

func (r *renaming) rename(url *string) {
	if renamed := r.newURL(*url); renamed != *url {
		*url = renamed
		r.changed = true
	}
}

// relocateVersion relocates a metadata file and all that it names. It returns what its branches and tags lack.
func (t *table) relocateVersion(ctx context.Context, key string) (lacking, error) {
	metadata, err := t.readMetadata(ctx, key)
	if err != nil {
		return nil, err
	}
	if key == t.versions[len(t.versions)-1] {
		if err := t.relocateHistory(ctx, metadata); err != nil {
			return nil, err
		}
	}

	_, isDropped := metadata.Properties[file.DroppedProperty]
	needed := map[int64]bool{metadata.CurrentSnapshotID: !isDropped}
	for _, ref := range metadata.Refs {
		needed[ref.SnapshotID] = !isDropped
	}
	var missing lacking
	r := renaming{table: t}
	for _, snapshot := range metadata.Snapshots {
		lacks, err := t.relocateList(ctx, snapshot.ManifestList)
		if err != nil {
			return nil, err
		}
		if needed[snapshot.ID] {
			missing = append(missing, lacks...)
		}
		r.rename(&snapshot.ManifestList)
	}
	r.renameBesideSnapshots(metadata)
	if !r.changed {
		return missing, nil
	}

	data, err := metadata.Encode()
	if err != nil {
		return nil, err
	}
	return missing, t.write(ctx, key, data)
}

func (r *renaming) renameBesideSnapshots(metadata *catalog.Metadata) {
	folder := strings.TrimSuffix(catalog.Folder(r.name), "/")
	if strings.HasSuffix(metadata.Location, "/"+folder) {
		r.changed = r.changed || metadata.Location != r.files.URL(folder)
		metadata.Location = r.files.URL(folder)
	} else {
		r.rename(&metadata.Location)
	}
	for i := range metadata.MetadataLog {
		r.rename(&metadata.MetadataLog[i].File)
	}
	for _, statistics := range metadata.Statistics {
		r.rename(&statistics.Path)
	}
	for i := range metadata.PartitionStatistics {
		r.rename(&metadata.PartitionStatistics[i].Path)
	}
	// An engine may have set such a property as write.data.path.
	for name, value := range metadata.Properties {
		if strings.HasPrefix(name, "write.") {
			r.rename(&value)
			metadata.Properties[name] = value
		}
	}
}

// relocateHistory relocates the lists that the table's archived snapshots have now. After an erasure those are not the
// ones that the archive names.
func (t *table) relocateHistory(ctx context.Context, metadata *catalog.Metadata) error {
	head := catalog.NewTable(t.files, catalog.Identity{Name: t.name}, metadata)
	return head.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		_, err := t.relocateList(ctx, snapshot.ManifestList)
		return true, err
	})
}

// relocateArchives relocates the archived snapshots of every table that has had the name.
func (t *table) relocateArchives(ctx context.Context) error {
	objects, err := t.files.List(ctx, catalog.ArchiveFolders(t.name))
	if err != nil {
		return err
	}
	for _, object := range objects {
		if path.Ext(object.Key) != ".json" {
			continue
		}
		if err := t.relocateSegment(ctx, object.Key); err != nil {
			return err
		}
	}
	return nil
}

// relocateSegment leaves alone a record that has no snapshots. It keeps the format version, and whatever else the record has.
func (t *table) relocateSegment(ctx context.Context, key string) error {
	data, _, err := t.files.Get(ctx, key)
	if err != nil {
		return err
	}
	var record struct {
		FormatVersion int                        `json:"formatVersion"`
		Content       map[string]json.RawMessage `json:"content"`
	}
	if json.Unmarshal(data, &record) != nil || record.Content["snapshots"] == nil {
		return nil //nolint:nilerr // the folder has other records too, and History reports a damaged segment
	}
	var snapshots []*catalog.Snapshot
	if err := json.Unmarshal(record.Content["snapshots"], &snapshots); err != nil {
		return damaged(t.files.URL(key), err)
	}

	r := renaming{table: t}
	for _, snapshot := range snapshots {
		if _, err := t.relocateList(ctx, snapshot.ManifestList); err != nil {
			return err
		}
		r.rename(&snapshot.ManifestList)
	}
	if !r.changed {
		return nil
	}
	record.Content["snapshots"], err = json.Marshal(snapshots)
	if err != nil {
		return err
	}
	data, err = json.Marshal(record)
	if err != nil {
		return err
	}
	return t.write(ctx, key, data)
}
