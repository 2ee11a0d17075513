package erasure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/manifestfile"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// CheckRefs refuses a table in a REST catalog that has a branch or a tag, since the protocol cannot change a snapshot.
func CheckRefs(head *catalog.Table) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(head.Refs)), func(name string) bool { return name == catalog.MainBranch })
	if !head.Outside || len(names) == 0 {
		return nil
	}
	return fault.Permanentf("have an engine drop them", "%s is in an outside catalog, where nothing can be erased from a branch or a tag: %s",
		head.Name, strings.Join(names, ", "))
}

// History is what EraseHistory needs beside the finder.
type History struct {
	// RejectsGone is by how much the table's count of rejects has fallen.
	RejectsGone int64
	// Replacing is told, before the commit, the keys of the files that it replaces and that an engine wrote. Sweep must be
	// given those, since it cannot tell them from the files of a write that an engine has yet to commit.
	Replacing func(ctx context.Context, keys []string) error
}

// EraseHistory commits a snapshot that changes no row, and with it gives every earlier snapshot and the view a manifest
// list without the rows. It must follow EraseLive, and returns how many snapshots have kept their other rows.
func (e *Eraser) EraseHistory(ctx context.Context, finder Finder, history History) (snapshots int64, err error) {
	var r *relister
	err = whileStale.Do(ctx, func() error {
		head, err := e.load(ctx)
		if err != nil {
			return err
		}
		change := e.newChange(commit.Relisting, head)
		change.RejectsGone = history.RejectsGone
		change.Relist = func(ctx context.Context, head *catalog.Table) (*catalog.Table, error) { return r.relist(ctx, head) }
		// Nearly all of the work is done here, before the commit takes the table's lock.
		e.relisted, err = e.commit(ctx, head, change, func(ctx context.Context, base *catalog.Table) error {
			r = e.newRelister(finder, change.Write, history)
			return r.catchUp(ctx, base)
		})
		return err
	})
	if err != nil {
		return 0, err
	}
	return int64(len(r.changes)), nil
}

// relister writes the manifests and the manifest lists of one Relisting.
type relister struct {
	*copier
	History
	relisting catalog.Relisting
	// manifests has what has become of each manifest, by its path.
	manifests map[string]relistedManifest
	// changes has, by the id of each snapshot that has its new list, by how much its totals have changed.
	changes map[int64]catalog.Totals
	// leftOver has the paths of the removed files whose entries have gone.
	leftOver []string
	// listed counts the survey's snapshots that have been dealt with, and written the files that got a number.
	listed, written int
}

// relistedManifest is what stands for a manifest.
type relistedManifest struct {
	// manifest is nil if no entry is left.
	manifest iceberg.ManifestFile
	// change is that of the totals of its live files.
	change catalog.Totals
	// lost is set if the manifest or one of its live files has been cleaned, so that its snapshots have expired.
	lost bool
}

func (e *Eraser) newRelister(finder Finder, write *commit.Write, history History) *relister {
	return &relister{
		copier:    e.newCopier(finder, write),
		History:   history,
		relisting: catalog.Relisting{Prefix: write.MetadataPrefix() + "snapshot"},
		manifests: map[string]relistedManifest{},
		changes:   map[int64]catalog.Totals{},
	}
}

// catchUp writes the files for the snapshots of a version that have none yet. It searches no file: those that are new
// since EraseLive hold only what that commit left, and later events.
func (r *relister) catchUp(ctx context.Context, head *catalog.Table) error {
	if !catalog.SameLists(head, r.survey.table) {
		return errOvertaken(head)
	}
	if err := r.survey.extend(ctx, head); err != nil {
		return err
	}
	from := len(r.manifests)
	if err := r.copyFiles(ctx, from); err != nil {
		return err
	}
	fetch := func(manifest listedManifest) (manifestContent, error) { return readManifest(ctx, head, manifest) }
	uploads, uploadCtx := newWorkers(ctx, requestsAtOnce)
	upload := func(key string, data []byte) {
		uploads.start(func() error { return r.Committer.Store.Put(uploadCtx, key, store.Bytes(data)) })
	}
	err := inOrder(r.survey.manifests[from:], fetch, func(manifest listedManifest, content manifestContent) (err error) {
		r.manifests[manifest.FilePath()], err = r.rewriteManifest(manifest, content, upload)
		return err
	})
	if err := cmp.Or(uploads.wait(), err); err != nil {
		return err
	}

	waiting := r.survey.snapshots[r.listed:]
	r.listed = len(r.survey.snapshots)
	write := func(snapshot *catalog.Snapshot) (*catalog.Totals, error) {
		return r.writeList(ctx, snapshot, r.relisting.ListKey(head, snapshot.ID))
	}
	return inOrder(waiting, write, func(snapshot *catalog.Snapshot, change *catalog.Totals) error {
		if change != nil {
			r.changes[snapshot.ID] = *change
		}
		return nil
	})
}

// copyFiles copies the files of the manifests from an index on, and the position delete files last.
func (r *relister) copyFiles(ctx context.Context, from int) error {
	var positions []Stored
	err := r.survey.eachFile(ctx, from, map[string]bool{}, func(file Stored) error {
		if file.ContentType() != iceberg.EntryContentPosDeletes {
			return r.copy(ctx, file)
		}
		positions = append(positions, file)
		return nil
	})
	for i := 0; i < len(positions) && err == nil; i++ {
		err = r.copy(ctx, positions[i])
	}
	return err
}

// rewriteManifest uploads a manifest that names copies, unless the original can stay.
func (r *relister) rewriteManifest(
	original listedManifest, content manifestContent, upload func(string, []byte),
) (relistedManifest, error) {
	table := r.survey.table
	// A manifest of the view goes with the version that it was written for.
	originalKey, _ := table.Key(original.FilePath()) // it has been read by this key
	changed := strings.HasPrefix(originalKey, view.Folder(table))
	result := relistedManifest{manifest: original.ManifestFile, lost: content.missing}
	var entries []iceberg.ManifestEntry
	for _, entry := range content.entries {
		file := catalog.FileOf(entry)
		isLive := entry.Status() != iceberg.EntryStatusDELETED
		copies, replaced := r.copies[file.FilePath()]
		isMissing := r.missing[file.FilePath()] || !replaced && r.found[file.FilePath()] != nil
		result.lost = result.lost || isLive && isMissing
		if !replaced && !isMissing && !r.isLeftOver(entry, r.finder) {
			entries = append(entries, entry)
			continue
		}
		changed = true
		if !replaced {
			r.leftOver = append(r.leftOver, file.FilePath())
		}
		for _, copied := range copies {
			entries = append(entries, withFile(entry, copied))
		}
		if isLive {
			result.change = result.change.Plus(catalog.TotalsOf(copies)).Minus(catalog.TotalsOf([]catalog.File{file}))
		}
	}
	if !changed || result.lost {
		return result, nil
	}
	result.manifest = nil
	if len(entries) == 0 {
		return result, nil
	}

	shape, err := table.ManifestShape(original.PartitionSpecID())
	if err != nil {
		return result, err
	}
	key := r.nextKey("manifest")
	manifest, data, err := manifestfile.EncodeInPlaceOf(original.ManifestFile, shape, entries, table.URL(key))
	if err != nil {
		return result, err
	}
	upload(key, data)
	result.manifest = manifest
	return result, nil
}

func withFile(entry iceberg.ManifestEntry, file catalog.File) iceberg.ManifestEntry {
	return iceberg.NewManifestEntry(entry.Status(), new(entry.SnapshotID()), new(entry.SequenceNum()), entry.FileSequenceNum(), file.DataFile)
}

func (r *relister) nextKey(kind string) string {
	r.written++
	return fmt.Sprintf("%s%s%s%d.avro", catalog.Folder(r.Committer.Table), r.write.MetadataPrefix(), kind, r.written)
}

// writeList stores a snapshot's new manifest list, and returns by how much its totals change. It returns nil for a
// snapshot that has expired. It is safe for concurrent use.
func (r *relister) writeList(ctx context.Context, snapshot *catalog.Snapshot, key string) (*catalog.Totals, error) {
	list, err := readList(ctx, r.survey.table, snapshot)
	if err != nil || list.missing {
		return nil, err
	}
	var change catalog.Totals
	var manifests []iceberg.ManifestFile
	for _, original := range list.manifests {
		relisted := r.manifests[original.FilePath()]
		if relisted.lost {
			return nil, nil //nolint:nilnil // the snapshot has expired
		}
		change = change.Plus(relisted.change)
		if relisted.manifest != nil {
			manifests = append(manifests, relisted.manifest)
		}
	}
	of := manifestfile.Snapshot{ID: snapshot.ID, ParentID: snapshot.ParentID, Sequence: snapshot.Sequence}
	data, _, err := manifestfile.EncodeList(of, manifests)
	if err != nil {
		return nil, err
	}
	return &change, r.Committer.Store.Put(ctx, key, store.Bytes(data))
}
