package once

import (
	"context"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// mostRecent is how many files of the ledger the table's metadata holds itself. Each takes about 120 bytes.
	mostRecent = 128
	// filesPerPage keeps a page within one message of the bus.
	filesPerPage = 2000
)

// ReadPage reads one page of a table's ledger.
func ReadPage(ctx context.Context, files store.Reader, table events.Table, name string) (page commit.PublishedFiles, err error) {
	err = store.ReadRecord(ctx, files, commit.PublishedFolder(table)+name, &page)
	return page, err
}

// Load reads a table's whole ledger.
func Load(ctx context.Context, files store.Reader, table events.Table, stored commit.Published) (Ledger, error) {
	ledger := Ledger{}
	for _, name := range stored.Pages {
		page, err := ReadPage(ctx, files, table, name)
		if err != nil {
			return nil, err
		}
		maps.Copy(ledger, page)
	}
	maps.Copy(ledger, stored.Recent)
	return ledger, nil
}

// Paginate returns the pages that a commit must store, or none while the metadata has room for its changed files.
func Paginate(stored commit.Published, changed commit.PublishedFiles) (pages []commit.PublishedFiles) {
	recent := commit.PublishedFiles{}
	maps.Copy(recent, stored.Recent)
	maps.Copy(recent, changed)
	if len(recent) <= mostRecent {
		return nil
	}
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(recent)), filesPerPage) {
		page := commit.PublishedFiles{}
		for _, key := range keys {
			page[key] = recent[key]
		}
		pages = append(pages, page)
	}
	return pages
}
