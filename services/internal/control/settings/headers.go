package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

const keyHeaders = "lakemill.source.headers"

func headersKey() *Key {
	return &Key{
		Name: keyHeaders,
		Doc:  "Keeps these [headers](sources.md#columns-from-the-message) of each message in the map `_nats.headers`.",
		kind: typed("names separated by commas, or *", func(t *Table) *[]string { return &t.SourceHeaders }, parseHeaderNames),
	}
}

func parseHeaderNames(text string) (names []string, spelling string, err error) {
	names = splitList(strings.ToLower(text))
	if slices.Equal(names, []string{transform.AllHeaders}) {
		return names, transform.AllHeaders, nil
	}
	for _, name := range names {
		if strings.Contains(name, transform.AllHeaders) {
			return nil, "", errors.New("* stands alone, for all headers")
		}
		if strings.ContainsAny(name, " \t:") {
			return nil, "", fmt.Errorf("%q is no header's name", name)
		}
	}
	return names, strings.Join(names, ","), nil
}

// deriveHeaders makes the headers' column a map, so that no number of names can use up the table's columns.
func (t *Table) deriveHeaders() error {
	if len(t.SourceHeaders) == 0 {
		return nil
	}
	for _, path := range t.Transforms.Hash {
		if path.Holds(transform.HeadersColumn) {
			return &conflict{keyHash, "name the header to hash, as in " + transform.HeadersColumn + ".authorization"}
		}
	}
	for _, path := range t.Transforms.Drop {
		if path.Holds(transform.HeadersColumn) {
			return &conflict{keyDrop, "it drops all that " + keyHeaders + " keeps; remove one of the two"}
		}
	}
	if _, pinned := t.Pins[transform.HeadersColumn]; !pinned {
		t.Pins[transform.HeadersColumn] = schema.Pin{Type: schema.Type{Kind: schema.String}, Map: true}
	}
	return nil
}
