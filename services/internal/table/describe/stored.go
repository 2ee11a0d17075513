package describe

import (
	"context"
	"path"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Stored is what a table takes up in the warehouse.
type Stored struct {
	// Live has the data and delete files of the current snapshot.
	Live FileCount `json:"live"`
	// History has the other data and delete files: those of earlier snapshots, and those that were never committed.
	History FileCount `json:"history"`
	// Metadata has Iceberg's, the view's, the archived snapshots and the lists of deleted keys.
	Metadata FileCount `json:"metadata"`
	Rejects  FileCount `json:"rejects"`
}

// Bytes is the sum of all four kinds.
func (s Stored) Bytes() int64 {
	return s.Live.Bytes + s.History.Bytes + s.Metadata.Bytes + s.Rejects.Bytes
}

func (c *FileCount) add(bytes int64) {
	c.Files++
	c.Bytes += bytes
}

// Storage lists every file of a table, which takes long for a large one.
func Storage(ctx context.Context, table *catalog.Table) (*Stored, error) {
	live, err := table.LiveFiles(ctx, table.Current())
	if err != nil {
		return nil, err
	}
	stored := &Stored{}
	// The metadata has addresses, and a listing has keys. A file's name is the same in both.
	isLive := map[string]bool{}
	for _, file := range live {
		stored.Live.add(file.FileSizeBytes())
		isLive[path.Base(file.FilePath())] = true
	}

	own := catalog.Folder(table.Name)
	rejects := commit.RejectFolder(table.Name)
	for _, folder := range []string{own, rejects, catalog.ArchiveFolders(table.Name), commit.TombstoneFolder(table.Name, table.UUID)} {
		objects, err := table.Files().List(ctx, folder)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			switch {
			case folder == rejects:
				stored.Rejects.add(object.Size)
			case folder != own, strings.HasPrefix(object.Key, own+"metadata/"), strings.HasPrefix(object.Key, own+"read-optimized/"):
				stored.Metadata.add(object.Size)
			case !isLive[path.Base(object.Key)]:
				stored.History.add(object.Size)
			}
		}
	}
	return stored, nil
}
