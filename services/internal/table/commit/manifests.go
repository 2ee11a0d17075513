package commit

import (
	"bytes"
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

const (
	// Manifests merge by size class: mergeAt of one class become one of the next. So an entry is
	// rewritten a few times in its life, and a manifest list stays short at any age.
	mergeAt = 16
	// fullManifest is the size from which a manifest is left alone.
	fullManifest = 1 << 20
)

// manifests writes what the next snapshot needs, and returns its list and the files it removes.
func (b *builder) manifests(ctx context.Context, head *catalog.Table, next *catalog.Metadata) ([]iceberg.ManifestFile, []catalog.File, error) {
	if b.added == nil {
		if err := b.writeAdded(ctx, head, next); err != nil {
			return nil, nil, err
		}
	}
	parents, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return nil, nil, err
	}
	parents = slices.DeleteFunc(slices.Clone(parents), func(m iceberg.ManifestFile) bool { return liveEntries(m) == 0 })
	if k := b.change.Keyed; k != nil && k.Scoped && !OneSpec(parents, b.change.Spec.ID) {
		return nil, nil, stale("rows were moved to another partition spec")
	}
	touched, removed, err := b.findRemoved(ctx, head, parents)
	if err != nil {
		return nil, nil, err
	}
	if err := b.checkDeletes(ctx, head, parents, removed); err != nil {
		return nil, nil, err
	}
	list := slices.Clone(b.added)
	for i, group := range regroup(parents, touched) {
		if len(group) == 1 && !touched[group[0].FilePath()] {
			list = append(list, group[0])
			continue
		}
		merged, err := b.merge(ctx, head, next, group, b.change.Write.metadataKey(fmt.Sprintf("merged%d-%d", b.attempts, i)))
		if err != nil {
			return nil, nil, err
		}
		list = append(list, merged)
	}
	return list, removed, nil
}

func liveEntries(m iceberg.ManifestFile) int { return int(m.AddedDataFiles() + m.ExistingDataFiles()) }

// regroup says which manifests become one: those of a full size class, and small ones that must be
// rewritten anyway. Only manifests of one spec and content can merge.
func regroup(manifests []iceberg.ManifestFile, touched map[string]bool) [][]iceberg.ManifestFile {
	type class struct {
		spec    int32
		content iceberg.ManifestContent
		size    int
	}
	const rewritten, full = -1, -2
	classOf := func(m iceberg.ManifestFile) class {
		size := (bits.Len(uint(liveEntries(m))) - 1) / 4
		if m.Length() >= fullManifest {
			size = full
		} else if touched[m.FilePath()] {
			size = rewritten
		}
		return class{m.PartitionSpecID(), m.ManifestContent(), size}
	}
	counts := map[class]int{}
	for _, m := range manifests {
		counts[classOf(m)]++
	}
	var groups [][]iceberg.ManifestFile
	open, openBytes := map[class]int{}, map[class]int64{}
	for _, m := range manifests {
		c := classOf(m)
		merges := c.size == rewritten || c.size != full && counts[c] >= mergeAt
		if at, ok := open[c]; ok && merges && openBytes[c] < 8*fullManifest {
			groups[at], openBytes[c] = append(groups[at], m), openBytes[c]+m.Length()
			continue
		}
		open[c], openBytes[c], groups = len(groups), m.Length(), append(groups, []iceberg.ManifestFile{m})
	}
	return groups
}

func (b *builder) merge(ctx context.Context, head *catalog.Table, next *catalog.Metadata, group []iceberg.ManifestFile, key string) (iceberg.ManifestFile, error) {
	removals := b.removals()
	manifest, data, err := b.encodeManifest(head.URL(key), next, group[0].PartitionSpecID(), group[0].ManifestContent(), func(w *iceberg.ManifestWriter) error {
		for _, source := range slices.Backward(group) {
			if err := head.Entries(ctx, source, func(entry iceberg.ManifestEntry) error {
				switch {
				case entry.Status() == iceberg.EntryStatusDELETED:
					return nil
				case removals[entry.DataFile().FilePath()]:
					return w.Delete(entry)
				}
				return w.Existing(entry)
			}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	b.put(ctx, key, data)
	return manifest, nil
}

func (b *builder) writeAdded(ctx context.Context, head *catalog.Table, next *catalog.Metadata) error {
	added := []iceberg.ManifestFile{}
	for _, content := range []iceberg.ManifestContent{iceberg.ManifestContentData, iceberg.ManifestContentDeletes} {
		bySpec := map[int32][]catalog.File{}
		for _, file := range b.change.Add {
			if file.IsData() == (content == iceberg.ManifestContentData) {
				bySpec[file.SpecID()] = append(bySpec[file.SpecID()], file)
			}
		}
		for spec, files := range bySpec {
			key := b.change.Write.metadataKey(fmt.Sprintf("added%d", len(added)))
			manifest, data, err := b.encodeManifest(head.URL(key), next, spec, content, func(w *iceberg.ManifestWriter) error {
				for _, file := range files {
					var sequence *int64
					if file.Sequence != 0 {
						sequence = &file.Sequence
					}
					if err := w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &b.change.Write.ID, sequence, nil, file.DataFile)); err != nil {
						return err
					}
				}
				return nil
			})
			if err != nil {
				return err
			}
			b.upload(ctx, key, data)
			added = append(added, manifest)
		}
	}
	b.added = added
	return nil
}

func (b *builder) encodeManifest(url string, next *catalog.Metadata, specID int32, content iceberg.ManifestContent, fill func(*iceberg.ManifestWriter) error) (iceberg.ManifestFile, []byte, error) {
	spec, err := next.Spec(int(specID)).Iceberg()
	if err != nil {
		return nil, nil, err
	}
	columns, err := next.SchemaByID(next.CurrentSchemaID).Iceberg()
	if err != nil {
		return nil, nil, err
	}
	var data bytes.Buffer
	w, err := iceberg.NewManifestWriter(2, &data, spec, columns, b.change.Write.ID, iceberg.WithManifestWriterContent(content))
	if err != nil {
		return nil, nil, err
	}
	if err := fill(w); err != nil {
		return nil, nil, err
	}
	if err := w.Close(); err != nil {
		return nil, nil, err
	}
	if b.remember {
		catalog.RememberManifest(url, data.Bytes())
	}
	manifest, err := w.ToManifestFile(url, int64(data.Len()))
	return manifest, data.Bytes(), err
}
