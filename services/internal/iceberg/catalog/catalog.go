// Package catalog has an Iceberg table as its catalog gives it out, and the interface that every catalog implements.
// It knows Iceberg's files, and nothing of what a commit means.
//
//   - The interface is in catalog.go, and one version of a table in table.go.
//   - The table's metadata is in metadata.go, schema.go and snapshot.go, and its archived snapshots in history.go.
//   - Its files are in file.go, the manifests that list them in manifest.go, and the cache of those in cache.go.
//   - The catalogs are in the folders below: file needs only the store, and rest talks to a REST catalog.
//     The package registry chooses between them, and says how to add another.
package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

var (
	// ErrConflict means that another commit came first, and that this one did not happen.
	ErrConflict = errors.New("another commit came first")
	// ErrNoTable means that the table has no commit yet, or was dropped.
	ErrNoTable = errors.New("no such table")
	// ErrRefused is in the chain of an error by which the catalog turned a request down as wrong or unsupported.
	ErrRefused = errors.New("the catalog refused")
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
	// Peek is Load for a caller that can bear an old version, and may be cheaper. It finds the commits that have just
	// followed known, but may return known if those have been cleaned since, or if the table was dropped.
	Peek(ctx context.Context, name events.Table, known *Table) (*Table, error)
	// Prepare comes before a writer's files, and returns a version that knows where they go. If the
	// catalog must create the table for that, first says what it is to be like.
	Prepare(ctx context.Context, head *Table, first *Metadata) (*Table, error)
	// Commit makes next the version after base. It returns ErrConflict, an error of class
	// fault.Unknown if it cannot tell whether it did, or any other error if it did not.
	Commit(ctx context.Context, base *Table, next *Metadata) (*Table, error)
	// Hint tells the readers that do not ask the catalog of a version that Commit has made.
	Hint(ctx context.Context, table *Table) error
}

// Read returns the newest version of a table, or ErrNoTable.
func Read(ctx context.Context, from Reader, name events.Table) (*Table, error) {
	table, err := from.Load(ctx, name, nil)
	if err == nil && !table.Exists() {
		return nil, fmt.Errorf("%w: %s", ErrNoTable, name)
	}
	return table, err
}

// External is a catalog that someone else runs. It chooses where each table's files lie, and sets Identity.Outside
// on its tables. Its Prepare must Claim a table, and its Tables returns the Claimed ones.
type External interface {
	Catalog
	// Connect makes sure that the catalog answers, takes the credentials, and is fit to be written to.
	// Each caveat is a sentence about a promise that holds only in part with this catalog.
	Connect(ctx context.Context) (caveats []string, err error)
	// Store is the warehouse, with each table's Folder leading to its location.
	Store() store.Store
	// Records is the warehouse itself, which has only lakemill's own records.
	Records() store.Store
	// Address tells engines how to reach the catalog.
	Address() Address
}

// Address is how an engine reaches an external catalog. It holds no secret.
type Address struct {
	// Warehouse is the name that the catalog at URL is asked for, or "".
	URL, Warehouse string
	// NeedsToken is set if lakemill has credentials for the catalog, so that an engine will need some too.
	NeedsToken bool
}

// Options say how to reach an external catalog.
type Options struct {
	// URL is the catalog's address. For a REST catalog it is the one below which /v1/config answers.
	URL string
	// Warehouse is the name by which the catalog knows the place for lakemill's tables, or "".
	Warehouse string
	// Token is a bearer token. Credential, as id:secret, gets tokens by OAuth2 instead.
	Token, Credential string
	// TokenURL is where OAuth2 tokens come from, by default the catalog. Scope is what they are asked for.
	TokenURL, Scope string
	// SigV4 signs requests with the process's AWS keys. An empty SigV4Service or SigV4Region follows from the URL.
	SigV4                     bool
	SigV4Service, SigV4Region string
	// Headers go with each request. Each line in them is "Name: value", and any value may be a secret.
	Headers []string
	// VendedCredentials has a table's files reached with keys from the catalog, and not with the process's own.
	VendedCredentials bool
	// IAM makes the process's AWS keys those of the machine's role.
	IAM bool
}
