package rowbuild

import (
	"bytes"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// A database leaves out a large value that an update did not change. The builder notes which values those are, and the
// merge takes them from the key's earlier row.

// Unavailable is what _rescued has for an unchanged value that no earlier row could give.
const Unavailable = `{"_unavailable":"an update left this value out as unchanged, and the table had no earlier one"}`

// findUnchanged returns the places of the keys' columns in the row, and the keys that have no column.
func (b *Builder) findUnchanged(keys []string) (indexes []int, columnless []string) {
	for _, key := range keys {
		if c := b.root.find(key); c != nil {
			indexes = append(indexes, c.index)
		} else {
			columnless = append(columnless, key)
		}
	}
	return indexes, columnless
}

// find returns a struct's column for a key, in any letter case, or nil.
func (c *Column) find(key string) *Column {
	if child := c.byKey[key]; child != nil {
		return child
	}
	return c.byFoldedKey[strings.ToLower(key)]
}

// noteColumnless records the unchanged keys of the row in hand that have no column.
func (b *Builder) noteColumnless(keys []string) {
	if len(keys) == 0 {
		return
	}
	b.rescuedColumn()
	if b.batch.Columnless == nil {
		b.batch.Columnless = map[int][]string{}
	}
	b.batch.Columnless[b.batch.Rows.Len()] = keys
}

// CarryRescued adds to the JSON of a row's _rescued what an earlier row's has for a column, or for the fields inside
// it. Either may be nil. It also reports whether there was any.
func CarryRescued(rescued, earlier []byte, column string) (_ []byte, found bool) {
	var t tape.Tape
	if _, err := t.Parse(earlier, 0); err != nil {
		return rescued, false
	}
	for key, value := range t.Value(0).Pairs() {
		if LeadsTo(column, key.Content()) {
			rescued = withMember(rescued, key.JSON(), value.JSON())
			found = true
		}
	}
	return rescued, found
}

// WithUnavailable adds Unavailable for a column to the JSON of a row's _rescued, which may be nil.
func WithUnavailable(rescued []byte, column string) []byte {
	return withMember(rescued, row.AppendQuoted(nil, []byte(column)), []byte(Unavailable))
}

func isUnavailable(rescuedValue []byte) bool { return bytes.Equal(rescuedValue, []byte(Unavailable)) }
