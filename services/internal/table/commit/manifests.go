package commit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/manifestfile"
)

const (
	// mergeAt manifests of one size class become one of the next. So an entry is rewritten a few
	// times in its life, and a manifest list stays short at any age.
	mergeAt = 16
	// fullManifest is the size in bytes from which a manifest is merged no more.
	fullManifest = 1 << 20
	// largestMerge is the size in bytes at which a group of manifests to merge takes no more.
	largestMerge = 8 * fullManifest
)

// manifests writes the manifests that the next snapshot needs. It returns the snapshot's manifest list, and the
// files that the snapshot removes.
func (b *builder) manifests(
	ctx context.Context, head *catalog.Table, next *catalog.Metadata,
) (list []iceberg.ManifestFile, removed []catalog.File, err error) {
	c := b.change
	if b.added == nil {
		b.added, err = b.writeAdded(ctx, head, next)
		if err != nil {
			return nil, nil, err
		}
	}
	inherited, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return nil, nil, err
	}
	inherited = slices.DeleteFunc(slices.Clone(inherited), func(m iceberg.ManifestFile) bool { return liveEntries(m) == 0 })

	if c.Keyed != nil && c.Keyed.Scoped && !OneSpec(inherited, c.Spec.ID) {
		return nil, nil, stale("rows were moved to another partition spec")
	}
	removal, err := findRemoved(ctx, head, inherited, c)
	if err != nil {
		return nil, nil, err
	}
	if err := checkNewDeletes(ctx, head, inherited, c, removal.files); err != nil {
		return nil, nil, err
	}

	outdated := maps.Clone(removal.manifests)
	for _, manifest := range inherited {
		if lacksBound(manifest) {
			outdated[manifest.FilePath()] = true
		}
	}

	list = slices.Clone(b.added)
	for i, group := range groupForMerge(inherited, outdated) {
		first := group[0]
		if len(group) == 1 && !outdated[first.FilePath()] {
			list = append(list, first)
			continue
		}
		key := c.Write.metadataKey(fmt.Sprintf("merged%d-%d", b.attempts, i))
		merged, data, err := b.encodeManifest(head.URL(key), next, kindOf(first), func(w *manifestfile.Writer) error {
			return copyEntries(ctx, head, w, group, removal.paths)
		})
		if err != nil {
			return nil, nil, err
		}
		b.uploadForAttempt(ctx, key, data)
		list = append(list, merged)
	}
	return list, removal.files, nil
}

// lacksBound reports whether a manifest of lakemill's has a partition value and no lower bound for it. Releases of format
// version 1 stored the empty string so. A reader takes that to mean that all values are null, and skips the manifest.
func lacksBound(m iceberg.ManifestFile) bool {
	lacks := func(field iceberg.FieldSummary) bool {
		mayHaveNoValue := field.ContainsNull || field.ContainsNaN == nil || *field.ContainsNaN
		return field.LowerBound == nil && (field.UpperBound != nil || !mayHaveNoValue)
	}
	return slices.ContainsFunc(m.Partitions(), lacks) && WriteOf(m.FilePath()) != ""
}

func liveEntries(m iceberg.ManifestFile) int { return int(m.AddedDataFiles() + m.ExistingDataFiles()) }

// ManifestKind is what all the entries of one manifest must share.
type ManifestKind struct {
	SpecID  int32
	Content iceberg.ManifestContent
}

func kindOf(m iceberg.ManifestFile) ManifestKind {
	return ManifestKind{SpecID: m.PartitionSpecID(), Content: m.ManifestContent()}
}

// ByManifestKind groups files by the kind of manifest that can list them.
func ByManifestKind(files []catalog.File) map[ManifestKind][]catalog.File {
	byKind := map[ManifestKind][]catalog.File{}
	for _, file := range files {
		kind := ManifestKind{SpecID: file.SpecID(), Content: iceberg.ManifestContentDeletes}
		if file.IsData() {
			kind.Content = iceberg.ManifestContentData
		}
		byKind[kind] = append(byKind[kind], file)
	}
	return byKind
}

// mergeClass is the same for the manifests that may become one.
type mergeClass struct {
	ManifestKind
	// size is 0 for up to 15 live entries, 1 for up to 255, and so on. It may also be one of the two constants below.
	size int
}

const (
	// sizeRewritten is for an outdated manifest, which must be written again anyway: it loses a file, or lacks a bound.
	sizeRewritten = -1
	// sizeFull is for a manifest of fullManifest bytes or more.
	sizeFull = -2
)

func classOf(m iceberg.ManifestFile, outdated bool) mergeClass {
	switch {
	case m.Length() >= fullManifest:
		return mergeClass{kindOf(m), sizeFull}
	case outdated:
		return mergeClass{kindOf(m), sizeRewritten}
	}
	log2 := bits.Len(uint(liveEntries(m))) - 1
	return mergeClass{kindOf(m), log2 / 4}
}

// groupForMerge puts the manifests into groups that each become one manifest. Those of a size class that has mergeAt
// members go together, and so do the small ones that are outdated. Each other manifest is a group of its own.
func groupForMerge(manifests []iceberg.ManifestFile, outdated map[string]bool) [][]iceberg.ManifestFile {
	members := map[mergeClass]int{}
	for _, m := range manifests {
		members[classOf(m, outdated[m.FilePath()])]++
	}

	type openGroup struct {
		index int
		bytes int64
	}
	var groups [][]iceberg.ManifestFile
	lastOf := map[mergeClass]openGroup{}
	for _, m := range manifests {
		class := classOf(m, outdated[m.FilePath()])
		merges := class.size == sizeRewritten || (class.size != sizeFull && members[class] >= mergeAt)
		group, exists := lastOf[class]
		if !exists || !merges || group.bytes >= largestMerge {
			group = openGroup{index: len(groups)}
			groups = append(groups, nil)
		}
		groups[group.index] = append(groups[group.index], m)
		group.bytes += m.Length()
		lastOf[class] = group
	}
	return groups
}

// copyEntries writes the live entries of some manifests, oldest first, and marks those of the removed paths as deleted.
func copyEntries(
	ctx context.Context, head *catalog.Table, w *manifestfile.Writer, from []iceberg.ManifestFile, removed map[string]bool,
) error {
	oldestFirst := slices.Clone(from)
	slices.Reverse(oldestFirst)
	return head.EntriesOfAll(ctx, oldestFirst, func(entry iceberg.ManifestEntry) error {
		switch {
		case entry.Status() == iceberg.EntryStatusDELETED:
			return nil
		case removed[entry.DataFile().FilePath()]:
			return w.Delete(entry)
		}
		return w.Existing(entry)
	})
}

// writeAdded writes one manifest for each kind of the added files, those of data files first. Its result is not nil.
func (b *builder) writeAdded(ctx context.Context, head *catalog.Table, next *catalog.Metadata) ([]iceberg.ManifestFile, error) {
	byKind := ByManifestKind(b.change.Add)
	kinds := slices.SortedFunc(maps.Keys(byKind), func(a, b ManifestKind) int { return cmp.Compare(a.Content, b.Content) })

	write := b.change.Write
	added := []iceberg.ManifestFile{}
	for i, kind := range kinds {
		key := write.metadataKey(fmt.Sprintf("added%d", i))
		manifest, data, err := b.encodeManifest(head.URL(key), next, kind, func(w *manifestfile.Writer) error {
			return addEntries(w, write.ID, byKind[kind])
		})
		if err != nil {
			return nil, err
		}
		b.upload(ctx, key, data)
		added = append(added, manifest)
	}
	return added, nil
}

func addEntries(w *manifestfile.Writer, snapshotID int64, files []catalog.File) error {
	for _, file := range files {
		// An entry with no sequence number inherits that of its commit, so the manifest serves every attempt.
		var sequence *int64
		if file.Sequence != 0 {
			sequence = &file.Sequence
		}
		if err := w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &snapshotID, sequence, nil, file.DataFile)); err != nil {
			return err
		}
	}
	return nil
}

// encodeManifest makes a manifest of the entries that fill writes. It returns the manifest's line in the list, and its bytes.
func (b *builder) encodeManifest(
	url string, next *catalog.Metadata, kind ManifestKind, fill func(*manifestfile.Writer) error,
) (iceberg.ManifestFile, []byte, error) {
	shape, err := next.ManifestShape(kind.SpecID)
	if err != nil {
		return nil, nil, err
	}
	w, err := manifestfile.NewWriter(shape, kind.Content, b.change.Write.ID)
	if err != nil {
		return nil, nil, err
	}
	if err := fill(w); err != nil {
		return nil, nil, err
	}
	manifest, data, err := w.Close(url)
	if err == nil && b.cacheManifests {
		catalog.RememberManifest(url, data)
	}
	return manifest, data, err
}
