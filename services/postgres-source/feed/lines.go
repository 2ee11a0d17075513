package feed

import (
	"bytes"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/postgres-source/replication"
)

// appendChange appends the lines of a change. key has the indexes of the key's columns.
func appendChange(lines []byte, change *replication.Change, key []int) []byte {
	switch change.Kind {
	case pglogrepl.MessageTypeTruncate:
		return append(lines, segment.Truncate, '\n')
	case pglogrepl.MessageTypeInsert:
		return appendRow(lines, segment.Insert, change.New)
	case pglogrepl.MessageTypeDelete:
		return appendRow(lines, segment.Delete, onlyKey(change.Old, key))
	}

	for place, old := range change.Old {
		if change.New[place].Kind == pglogrepl.TupleDataTypeToast && old.Kind == pglogrepl.TupleDataTypeText {
			change.New[place] = old
		}
	}
	hasChanged := func(place int) bool { return !bytes.Equal(change.Old[place].Text, change.New[place].Text) }
	if len(change.Old) > 0 && slices.ContainsFunc(key, hasChanged) {
		lines = appendRow(lines, segment.OldKey, onlyKey(change.Old, key))
	}
	return appendRow(lines, segment.Update, change.New)
}

// onlyKey sets the other values of a row to null.
func onlyKey(row []replication.Value, key []int) []replication.Value {
	for place := range row {
		if !slices.Contains(key, place) {
			row[place] = replication.Value{Kind: pglogrepl.TupleDataTypeNull}
		}
	}
	return row
}

func appendRow(lines []byte, kind byte, row []replication.Value) []byte {
	lines = append(lines, kind)
	start := len(lines)
	for place, value := range row {
		if place > 0 {
			lines = append(lines, '\t')
		}
		switch {
		case value.Kind == pglogrepl.TupleDataTypeNull:
			lines = append(lines, segment.Null...)
		case value.Kind == pglogrepl.TupleDataTypeToast:
			lines = append(lines, segment.Unchanged...)
		case len(value.Text) > segment.LongestRow:
			lines = segment.AppendTooLarge(lines, len(value.Text))
		default:
			lines = segment.AppendValue(lines, value.Text)
		}
	}
	if len(lines)-start > segment.LongestRow {
		lines = append(lines[:start], shorten(lines[start:])...)
	}
	return append(lines, '\n')
}

// shorten returns a row's text with as many of its longest values left out as it takes to fit segment.LongestRow.
func shorten(row []byte) []byte {
	values := bytes.Split(row, []byte{'\t'})
	size := len(row)
	for size > segment.LongestRow {
		longest := 0
		for place, value := range values {
			if len(value) > len(values[longest]) {
				longest = place
			}
		}
		note := segment.AppendTooLarge(nil, len(values[longest]))
		size -= len(values[longest]) - len(note)
		values[longest] = note
	}
	return bytes.Join(values, []byte{'\t'})
}
