package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// tableCopy stands in for your own store.
type tableCopy struct {
	// snapshotID is that whose rows the copy has, or "" before the table is loaded.
	snapshotID string
	// rows has the text of each row, by its values in the key columns, or with no key by that text. Equal rows can
	// occur many times, and an engine can give one key several rows.
	rows map[string][]string
	key  []string
}

func newCopy() *tableCopy { return &tableCopy{rows: map[string][]string{}} }

func (c *tableCopy) apply(change events.Change) {
	if change.Key != nil && !slices.Equal(change.Key, c.key) {
		c.indexBy(change.Key)
	}
	row := string(change.Row)
	id := c.idOf(row)
	rows := c.rows[id]
	if change.Key != nil {
		rows = nil
	}
	if change.Op != events.OpDelete {
		rows = append(rows, row)
	} else if at := slices.Index(rows, row); at >= 0 {
		rows = slices.Delete(rows, at, at+1)
	}
	c.rows[id] = rows
	if len(rows) == 0 {
		delete(c.rows, id)
	}
}

func (c *tableCopy) indexBy(key []string) {
	earlier := c.rows
	c.key = key
	c.rows = map[string][]string{}
	for _, rows := range earlier {
		for _, row := range rows {
			c.insert(row)
		}
	}
}

func (c *tableCopy) insert(row string) { c.apply(events.Change{Op: events.OpInsert, Row: []byte(row)}) }

func (c *tableCopy) idOf(row string) string {
	if c.key == nil {
		return row
	}
	var values []string
	for _, name := range c.key {
		values = append(values, string(valueAt([]byte(row), name)))
	}
	return strings.Join(values, ",")
}

// valueAt returns the JSON of a column with a dotted name, or nil for null. As text, a 64-bit number stays exact.
func valueAt(object json.RawMessage, name string) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil {
		return nil
	}
	outer, inner, isNested := strings.Cut(name, ".")
	if fields[name] == nil && isNested {
		return valueAt(fields[outer], inner)
	}
	return fields[name]
}

// save replaces the file in one step, so that the rows and their snapshot always go together.
func (c *tableCopy) save(file string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "{\"snapshotId\":%q}\n", c.snapshotID)
	for _, rows := range c.rows {
		text.WriteString(strings.Join(rows, "\n") + "\n")
	}
	if err := os.WriteFile(file+".part", []byte(text.String()), 0o600); err != nil {
		return err
	}
	return os.Rename(file+".part", file)
}

func readCopy(file string) (*tableCopy, error) {
	c := newCopy()
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	var head struct{ SnapshotID string }
	if err := json.Unmarshal([]byte(lines[0]), &head); err != nil {
		return nil, fmt.Errorf("%s is no copy of a table: %w", file, err)
	}
	c.snapshotID = head.SnapshotID
	for _, row := range lines[1:] {
		c.insert(row)
	}
	return c, nil
}
