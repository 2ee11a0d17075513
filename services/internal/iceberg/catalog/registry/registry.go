// Package registry opens the catalog that the options name.
//
// To add a catalog, implement catalog.External in a new folder beside rest, and add its URL scheme to byScheme.
package registry

import (
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// opener checks the options, and sends no request. The warehouse keeps lakemill's own records.
type opener func(options catalog.Options, warehouse store.Store) (catalog.External, error)

var byScheme = map[string]opener{
	"http":  rest.Open,
	"https": rest.Open,
}

// Open returns the file catalog if the options have no URL, and else an external catalog. It sends no request.
func Open(options catalog.Options, warehouse store.Store) (catalog.Catalog, error) {
	if options.URL == "" {
		return file.New(warehouse), nil
	}
	scheme, _, _ := strings.Cut(options.URL, ":")
	open, known := byScheme[strings.ToLower(scheme)]
	if !known {
		// The REST catalog's refusal shows what a URL should look like.
		open = rest.Open
	}
	return open(options, warehouse)
}
