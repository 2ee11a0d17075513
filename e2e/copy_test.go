package e2e

// A consumer's copy of a table, which applies changes just as docs/changes.md words them.

import (
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

type tableCopy struct {
	snapshotID string
	rows       []copiedRow
}

type copiedRow struct {
	text   string
	values productRow
}

// takeChanges reads a whole answer.
func takeChanges(answer *client.Changes, err error) (all []events.Change, snapshotID string, _ error) {
	if err != nil {
		return nil, "", err
	}
	defer answer.Close()
	for {
		change, err := answer.Next()
		if errors.Is(err, io.EOF) {
			return all, answer.SnapshotID, nil
		}
		if err != nil {
			return nil, "", err
		}
		all = append(all, change)
	}
}

// take applies a whole answer or none of it, and returns its changes.
func (c *tableCopy) take(t testing.TB, ask func() (*client.Changes, error)) ([]events.Change, error) {
	changes, snapshotID, err := takeChanges(ask())
	if err != nil {
		return nil, err
	}
	for _, change := range changes {
		c.apply(t, change)
	}
	c.snapshotID = snapshotID
	return changes, nil
}

func (c *tableCopy) apply(t testing.TB, change events.Change) {
	row := copiedRow{text: string(change.Row), values: flattenRow(objects(t, string(change.Row))[0])}
	if change.Key != nil {
		before := len(c.rows)
		c.rows = slices.DeleteFunc(c.rows, func(held copiedRow) bool {
			return !slices.ContainsFunc(change.Key, func(name string) bool { return !reflect.DeepEqual(held.values[name], row.values[name]) })
		})
		require.True(t, change.Op == events.OpUpsert || len(c.rows) < before, "a delete of a key that the copy lacks: %.300s", row.text)
	}
	switch {
	case change.Op != events.OpDelete:
		c.rows = append(c.rows, row)
	case change.Key == nil:
		at := slices.IndexFunc(c.rows, func(held copiedRow) bool { return held.text == row.text })
		require.GreaterOrEqual(t, at, 0, "a delete of a row that the copy lacks: %.300s", row.text)
		c.rows = slices.Delete(c.rows, at, at+1)
	}
}

func (c *tableCopy) texts() (texts []string) {
	for _, row := range c.rows {
		texts = append(texts, row.text)
	}
	return texts
}

func (c *tableCopy) values() (rows []productRow) {
	for _, row := range c.rows {
		rows = append(rows, row.values)
	}
	return rows
}
