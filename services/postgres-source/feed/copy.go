package feed

import (
	"bytes"

	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
)

// copyBytes is the size of a copy's segments.
const copyBytes = 2 << 20

// Copy cuts the rows of one load into segments.
type Copy struct {
	layout layout.Table
	next   segment.Segment
	// emit gets each segment, and keeps none of its lines.
	emit func(*Cut) error
}

// NewCopy returns the copy that brings a mirror to a point, at which its table has a layout.
func NewCopy(point pgmirror.Point, table layout.Table, emit func(*Cut) error) *Copy {
	head := segment.Head{Kind: segment.Copy, Load: point.Load, Shape: table.Shape(), To: point.Position}
	return &Copy{layout: table, next: segment.Segment{Head: head}, emit: emit}
}

// Write takes one line of COPY's text format.
func (c *Copy) Write(line []byte) (int, error) {
	row := bytes.TrimSuffix(line, []byte{'\n'})
	if len(row) > segment.LongestRow {
		row = shorten(row)
	}
	c.next.Lines = append(c.next.Lines, row...)
	c.next.Lines = append(c.next.Lines, '\n')
	c.next.Events++
	if len(c.next.Lines) < copyBytes && c.next.Events < segment.MostEvents {
		return len(line), nil
	}
	return len(line), c.cut()
}

// End makes the last segment, with which the rows become the mirror's.
func (c *Copy) End() error {
	c.next.Last = true
	c.next.Marks = c.layout.Marks()
	return c.cut()
}

func (c *Copy) cut() error {
	err := c.emit(&Cut{Segment: c.next})
	c.next.Index++
	c.next.Events = 0
	c.next.Lines = c.next.Lines[:0]
	return err
}
