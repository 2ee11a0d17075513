// Package catalog loads a table's metadata and swaps in the next. It knows Iceberg's files, and
// nothing of what a commit means.
package catalog

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/store"
)

var (
	// ErrConflict means that another commit came first, and that this one did not happen.
	ErrConflict = errors.New("another commit came first")
	// ErrNoTable means that the table has no commit yet.
	ErrNoTable = errors.New("no such table")
)

// Catalog is all that the commit loop needs of the place that knows a table's newest metadata.
type Catalog interface {
	// Load returns the newest version. A table that does not exist comes back empty, as version 0.
	// known is a version that was loaded before, or nil; it only makes the call cheaper.
	Load(ctx context.Context, name events.Table, known *Table) (*Table, error)
	// Commit makes next the version after base. It returns ErrConflict, an error of class
	// fault.Unknown if it cannot tell whether it did, or any other error if it did not.
	Commit(ctx context.Context, base *Table, next *Metadata) (*Table, error)
}

// Table is one version of a table. It never changes.
type Table struct {
	*Metadata
	Name    events.Table
	Version int64
	// MetadataLocation is the URL of this version's metadata file.
	MetadataLocation string

	files store.Reader
	tag   string
	// lastList is the manifest list that was read or written last.
	lastList *atomic.Pointer[manifestList]
}

// Exists reports whether the table has been committed to.
func (t *Table) Exists() bool { return t.Version > 0 }

// Folder is the key under which a table's files lie.
func Folder(name events.Table) string { return name.Namespace() + "/" + name.Name() + "/" }

// URL is the address, for the metadata, of a key under the table's folder.
func (t *Table) URL(key string) string { return t.files.URL(key) }

// Key finds the key of a file that the metadata names. Files under the location that the table was
// made at are found also after the warehouse was moved.
func (t *Table) Key(url string) (string, error) {
	if rest, ok := strings.CutPrefix(url, t.Location+"/"); ok {
		return Folder(t.Name) + rest, nil
	}
	if rest, ok := strings.CutPrefix(url, strings.TrimSuffix(t.files.URL(""), "/")+"/"); ok {
		return rest, nil
	}
	return "", fault.Lastingf("keep a table's files inside the warehouse", "%s is outside %s", url, t.files.URL(""))
}

// Files is the store that the table was loaded from.
func (t *Table) Files() store.Reader { return t.files }

func (t *Table) read(ctx context.Context, url string) ([]byte, error) {
	key, err := t.Key(url)
	if err != nil {
		return nil, err
	}
	data, _, err := t.files.Get(ctx, key)
	return data, err
}

// Damaged is the error for a file that cannot be what the metadata says it is.
func Damaged(url string, err error) error {
	return fault.Lastingf("restore the file from a backup", "%s is damaged: %w", url, err)
}
