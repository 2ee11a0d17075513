package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// Stored is a version of a view as the store has it: the current one, an earlier one, or one that never became current.
type Stored struct {
	Generation int64
	// Sequence is that of the table's snapshot whose rows the version has. Its files are of that snapshot or of later ones.
	Sequence int64
	// Keys are those of its own files.
	Keys []string
	// Replaced is a time since which no engine has been given the version. It is zero if one still may be.
	Replaced time.Time

	name string
	// written is the time of one of its files.
	written time.Time
}

// versionName is what the names of a version's files have before their first dot. ClickHouse needs a number first.
func versionName(generation, sequence int64, unique string) string {
	return fmt.Sprintf("%05d-%d-%s", generation, sequence, unique)
}

// List returns the stored versions of a table's view, the newest first.
func List(ctx context.Context, head *catalog.Table) ([]*Stored, error) {
	pointer, err := PointerOf(head)
	if err != nil {
		return nil, err
	}
	objects, err := head.Files().List(ctx, Folder(head))
	if err != nil {
		return nil, err
	}

	var versions []*Stored
	for _, object := range objects {
		name, _, _ := strings.Cut(strings.TrimPrefix(object.Key, Folder(head)), ".")
		if len(versions) == 0 || versions[len(versions)-1].name != name {
			version := &Stored{name: name, written: object.Modified}
			if _, err := fmt.Sscanf(name, "%d-%d-", &version.Generation, &version.Sequence); err != nil {
				continue
			}
			versions = append(versions, version)
		}
		last := versions[len(versions)-1]
		last.Keys = append(last.Keys, object.Key)
	}
	slices.SortStableFunc(versions, func(a, b *Stored) int { return cmp.Compare(b.Generation, a.Generation) })
	setReplaced(versions, pointer)
	return versions, nil
}

// setReplaced takes the versions with the newest first. A version is written while the generation before its own is
// current. So by then those that are two generations older have been replaced.
func setReplaced(versions []*Stored, pointer Pointer) {
	replaced := pointer.Moved
	later := 0
	for _, version := range versions {
		for ; versions[later].Generation >= version.Generation+2; later++ {
			if written := versions[later].written; written.Before(replaced) {
				replaced = written
			}
		}
		if version.Generation <= pointer.Generation && version.name != pointer.Version {
			version.Replaced = replaced
		}
	}
}

// Snapshot reads the version's snapshot, which is nil for an empty view. It returns store.ErrNotFound for a version
// that is not whole.
func (s *Stored) Snapshot(ctx context.Context, head *catalog.Table) (*catalog.Snapshot, error) {
	stored, err := readVersion(ctx, head, Folder(head)+s.name+metadataSuffix)
	if err != nil {
		return nil, err
	}
	return stored.Current(), nil
}
