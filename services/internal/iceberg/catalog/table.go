// Package catalog loads a table's metadata and swaps in the next, in the warehouse or through a REST
// catalog. It knows Iceberg's files and protocol, and nothing of what a commit means.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

var (
	// ErrConflict means that another commit came first, and that this one did not happen.
	ErrConflict = errors.New("another commit came first")
	// ErrNoTable means that the table has no commit yet, or was dropped.
	ErrNoTable = errors.New("no such table")
)

// Reader is the half of a catalog that changes nothing.
type Reader interface {
	// Load returns the newest version. A table that does not exist comes back empty.
	// known is a version that was loaded before, or nil; it only makes the call cheaper.
	Load(ctx context.Context, name events.Table, known *Table) (*Table, error)
	// Tables lists the names that lakemill may have a table for. Some may not exist.
	Tables(ctx context.Context) ([]events.Table, error)
	// Files reads the warehouse, with each table's files under its Folder wherever they lie.
	Files() store.Reader
}

// Catalog is all that the commit loop needs of the place that knows a table's newest metadata.
type Catalog interface {
	Reader
	// Prepare comes before a writer's files, and returns a version that knows where they go. If the
	// catalog must create the table for that, first says what it is to be like.
	Prepare(ctx context.Context, head *Table, first *Metadata) (*Table, error)
	// Commit makes next the version after base. It returns ErrConflict, an error of class
	// fault.Unknown if it cannot tell whether it did, or any other error if it did not.
	Commit(ctx context.Context, base *Table, next *Metadata) (*Table, error)
}

// Read returns the newest version of a table, or ErrNoTable.
func Read(ctx context.Context, from Reader, name events.Table) (*Table, error) {
	table, err := from.Load(ctx, name, nil)
	if err == nil && !table.Exists() {
		return nil, fmt.Errorf("%w: %s", ErrNoTable, name)
	}
	return table, err
}

// Identity tells one version of a table from the others.
type Identity struct {
	Name events.Table `json:"name"`
	// Version is the number of the metadata file in the warehouse, and 0 in an outside catalog.
	Version int64 `json:"version"`
	// MetadataLocation is the URL of this version's metadata file, and "" if the table does not exist.
	MetadataLocation string `json:"metadataLocation"`
	// Outside is set if the table is in someone else's catalog.
	Outside bool `json:"outside"`
}

// Table is one version of a table. It never changes.
type Table struct {
	*Metadata `json:"metadata"`
	Identity  `json:"identity"`

	files store.Reader
	// tag is that of the metadata file, or the ETag that an outside catalog gave.
	tag string
	// lastList is the manifest list that was read or written last.
	lastList *atomic.Pointer[manifestList]
}

// NewTable joins a version's parts.
func NewTable(files store.Reader, identity Identity, metadata *Metadata) *Table {
	return &Table{Metadata: metadata, Identity: identity, files: files, lastList: new(atomic.Pointer[manifestList])}
}

// With is the table as it would be with other metadata.
func (t *Table) With(metadata *Metadata) *Table { return NewTable(t.files, t.Identity, metadata) }

// Exists reports whether the table has been created, and not dropped.
func (t *Table) Exists() bool { return t.MetadataLocation != "" }

// Folder is the key under which a table's files lie.
func Folder(name events.Table) string { return name.Namespace() + "/" + name.Name() + "/" }

// URL is the address, for the metadata, of a key under the table's folder.
func (t *Table) URL(key string) string {
	if t.Outside {
		return t.Location + "/" + strings.TrimPrefix(key, Folder(t.Name))
	}
	return t.files.URL(key)
}

// Key finds the key of a file that the metadata names. Files under the location that the table was
// made at are found also after the warehouse was moved.
func (t *Table) Key(url string) (string, error) {
	if rest, ok := strings.CutPrefix(url, t.Location+"/"); ok {
		return Folder(t.Name) + rest, nil
	}
	if t.Outside {
		return "", fault.Permanentf("keep a table's files under its location", "%s is outside %s", url, t.Location)
	}
	if rest, ok := strings.CutPrefix(url, strings.TrimSuffix(t.files.URL(""), "/")+"/"); ok {
		return rest, nil
	}
	return "", fault.Permanentf("keep a table's files inside the warehouse", "%s is outside %s", url, t.files.URL(""))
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
	return fault.Permanentf("restore the file from a backup", "%s is damaged: %w", url, err)
}
