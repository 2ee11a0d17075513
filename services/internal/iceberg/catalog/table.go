package catalog

import (
	"context"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Identity tells one version of a table from the others.
type Identity struct {
	Name events.Table `json:"name"`
	// Version is the number of the metadata file in the warehouse, and 0 in an external catalog.
	Version int64 `json:"version"`
	// MetadataLocation is the URL of this version's metadata file, and "" if the table does not exist.
	MetadataLocation string `json:"metadataLocation"`
	// Outside is set if the table is in an External catalog.
	Outside bool `json:"outside"`
}

// Table is one version of a table. It never changes.
type Table struct {
	*Metadata `json:"metadata"`
	Identity  `json:"identity"`

	// Tag is the store's tag of the metadata file, or the ETag that an external catalog gave. Only the catalog reads it.
	Tag string `json:"-"`

	files store.Reader
	// lastList has the two manifest lists that were read or written last: as a rule the head's, and that of a commit under way.
	lastList *ManifestCache[[]iceberg.ManifestFile]
}

// NewTable joins a version's parts.
func NewTable(files store.Reader, identity Identity, metadata *Metadata) *Table {
	return &Table{Metadata: metadata, Identity: identity, files: files, lastList: NewManifestCache[[]iceberg.ManifestFile](2)}
}

// With is the table as it would be with other metadata.
func (t *Table) With(metadata *Metadata) *Table { return NewTable(t.files, t.Identity, metadata) }

// InheritCache lets a version that was just committed use what its base has cached. Only a catalog calls it,
// before it hands the version out.
func (t *Table) InheritCache(base *Table) { t.lastList = base.lastList }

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
