package pipeline

import (
	"context"
	"math"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// This file has how a mirror of PostgreSQL takes the segments of postgres-source. Package segment has the protocol.
//
// A batch has changes of one shape, or rows of one copy, or one alter. Each of those gets a decoder with the columns that
// it needs (segments_columns.go), and has its own kind of commit (segments_plan.go, segments_commit.go).

const (
	// postgres-source keeps only so much text on its way to the tables. So a batch is sealed once it has mostSegmentText, and
	// waits for segmentPatience at most once it has muchSegmentText.
	mostSegmentText = 32 << 20
	muchSegmentText = 256 << 10
	segmentPatience = time.Second
)

// The reasons to reject a message that has come to the wrong kind of table.
const (
	takesOnlySegments = "the table mirrors one of PostgreSQL's, and takes nothing else; write to PostgreSQL"
	takesNoSegments   = "the message is from postgres-source, and the table is no mirror: it lacks the setting " + pgsource.TableKey
)

// segments is what a batch has taken from postgres-source.
type segments struct {
	kind segment.Kind
	// from and to are the mirror's state before and after them.
	from, to pgmirror.State
	// settings are the table's, with a key only if the rows must be merged.
	settings   *settings.Table
	fieldNames map[string][]string
	// count, changes and text measure them. stream and last name the message that ended the last one.
	count         uint64
	changes, text int64
	stream        string
	last          uint64
	// truncated is set if they empty a table that has no key.
	truncated bool
	// found are the differences from PostgreSQL that they bring.
	found pgmirror.Differences

	// stagedCopy and alteration are planned when the batch is sealed, each for its kind.
	stagedCopy
	alteration
}

// beginsCopy reports whether the segments have the first of a copy, and endsCopy whether they have its last.
func (s *segments) beginsCopy() bool { return s.to.LastLoad() > s.from.LastLoad() }
func (s *segments) endsCopy() bool   { return s.to.Load > s.from.Load }

// stages reports whether the segments are of a copy that has yet to end. It is false for nil.
func (s *segments) stages() bool { return s != nil && s.kind == segment.Copy && !s.endsCopy() }

// reshapes reports whether the segments' commit gives the table a shape. It is false for nil.
func (s *segments) reshapes() bool { return s != nil && (s.kind == segment.Alter || s.endsCopy()) }

// replacesFiles reports whether the segments' commit may take files from the table with no merge. It is false for nil.
func (s *segments) replacesFiles() bool { return s.reshapes() || s != nil && s.truncated }

// under returns the settings that the batch is committed under, given those of its run.
func (b *batch) under(ofRun *settings.Table) *settings.Table {
	if b.segments != nil {
		return b.segments.settings
	}
	return ofRun
}

// takePart is for a message that claims to be a part of a segment. It drops a segment that does not continue the table,
// since postgres-source sees that it has not landed, and sends what is missing.
func (d *decodeStage) takePart(ctx context.Context, m *decode.Message, reopen func()) error {
	if d.postgres == nil {
		return d.refusePart(ctx, m)
	}
	if err := d.large.take(ctx); err != nil {
		return err
	}
	s, err := d.postgres.joiner.Add(m.Header, m.Body)
	d.large.end()
	d.postgres.awaitsPart = s == nil && err == nil
	if err != nil {
		d.decoder.Reject(m, err.Error())
	}
	if s == nil || !s.Continues(d.mirrorState()) {
		return nil
	}
	if err := s.Check(); err != nil {
		d.decoder.Reject(m, "the segment is not as postgres-source writes it: "+err.Error())
		return nil
	}
	return d.takeSegment(ctx, s, m, reopen)
}

// refusePart rejects a part of a segment, unless its table has just become a mirror. postgres-source stores the settings
// before it sends anything, so config-resolver knows of them even if this replica has not heard yet.
func (d *decodeStage) refusePart(ctx context.Context, m *decode.Message) error {
	newest, err := bus.Ask[config.Effective](ctx, d.bus, service.ConfigResolver, config.GetSubject, config.Query{Table: d.inbox.table})
	if err != nil {
		return err
	}
	if newest.Values[pgsource.TableKey] == "" {
		d.decoder.Reject(m, takesNoSegments)
		return nil
	}
	if err := d.watch.follower.Refresh(ctx); err != nil {
		return err
	}
	return ErrRestart
}

// mirrorState is the table's state once the open batch has committed.
func (d *decodeStage) mirrorState() pgmirror.State {
	if taken := d.open.segments; taken != nil {
		return taken.to
	}
	return d.planner.state.Postgres
}

// takeSegment adds a segment that continues the table's state to the open batch, or to one of its own kind.
func (d *decodeStage) takeSegment(ctx context.Context, s *segment.Segment, m *decode.Message, reopen func()) error {
	mostChanges := d.planner.split.mostChangesAt(m.Stream, m.Sequence)
	needsReader := !d.postgres.reader.reads(&s.Head)
	holdsEarlier := d.open.segments != nil || d.decoder.Size() > 0 || d.decoder.Events() > 0
	if holdsEarlier && (needsReader || mostChanges < math.MaxInt64) {
		if err := d.seal(ctx); err != nil {
			return err
		}
		reopen()
	}
	if needsReader {
		if err := d.openReader(ctx, &s.Head); err != nil {
			return err
		}
	}

	cursor := decode.Cursor{Lines: s.Lines}
	for {
		taken := d.openSegments(m)
		if err := d.readLines(ctx, s, m, &cursor, mostChanges); err != nil {
			return err
		}
		if len(cursor.Lines) == 0 {
			taken.to = s.After(taken.to)
			taken.text += int64(len(s.Lines))
			d.hurry()
			return nil
		}
		taken.to.Position = cursor.Position
		if err := d.sealPiece(ctx); err != nil {
			return err
		}
	}
}

// openSegments counts one more segment in the open batch.
func (d *decodeStage) openSegments(m *decode.Message) *segments {
	if d.open.segments == nil {
		state := d.planner.state.Postgres
		reader := d.postgres.reader
		d.open.segments = &segments{kind: reader.kind, from: state, to: state, settings: reader.settings, fieldNames: reader.shaping.FieldNames}
		d.open.segments.found = reader.found
	}
	taken := d.open.segments
	taken.count++
	taken.stream = m.Stream
	taken.last = m.Sequence
	return taken
}

// readLines leaves lines in the cursor only if they have more than the most changes.
func (d *decodeStage) readLines(ctx context.Context, s *segment.Segment, m *decode.Message, cursor *decode.Cursor, most int64) error {
	if err := d.large.take(ctx); err != nil {
		return err
	}
	defer d.large.end()
	defer d.reportSize()
	reader := d.postgres.reader
	taken := d.open.segments
	defer func() { taken.found.Rejected += reader.lines.TakeMissed() }()
	switch s.Kind {
	case segment.Copy:
		cursor.Lines = nil
		return reader.lines.Copy(m, s.Lines)
	case segment.Alter:
		cursor.Lines = nil
		return reader.lines.Copy(m, reader.rowOfDefaults(&s.Head))
	}
	read, err := reader.lines.Changes(m, cursor, taken.to.Position, most)
	taken.changes += read.Changes
	taken.truncated = taken.truncated || read.Truncated
	return err
}

// sealPiece commits the first changes of a segment that is too much for one commit. The messages stay in the open batch, so
// the checkpoint passes them only with the segment's last change.
func (d *decodeStage) sealPiece(ctx context.Context) error {
	messages := d.open
	d.inFlight.resize(messages, 0)
	d.open = &batch{segments: messages.segments}
	messages.segments = nil
	if err := d.seal(ctx); err != nil {
		messages.place.leave()
		return err
	}
	d.open = messages
	return nil
}

// hurry makes the open batch due soon if postgres-source may be waiting for it.
func (d *decodeStage) hurry() {
	if d.open.segments.text >= muchSegmentText && time.Until(d.open.due) > segmentPatience {
		d.open.due = time.Now().Add(segmentPatience)
		d.due.Reset(segmentPatience)
	}
}

// isFull reports whether a batch with these segments must take no more. It is false for nil.
func (s *segments) isFull() bool { return s.reshapes() || s != nil && s.text >= mostSegmentText }
