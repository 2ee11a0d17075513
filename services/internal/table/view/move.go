package view

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Mover moves the view of one table. Any number of movers may work on it at once.
type Mover struct {
	Committer *commit.Committer
	Policy    commit.Policy
	// KeepDuration and Grace are those that the table is cleaned by.
	KeepDuration, Grace time.Duration
	// LandsAvro is set if the table's events land as Avro.
	LandsAvro bool
}

// errOvertaken means that a source can no longer become the view. A later plan moves it.
var errOvertaken = errors.New("the table has gone on")

// MoveTo stores a version of the view, and makes it the current one. Nothing happens if the source does not fit, or if
// the view has moved since the source's table was loaded. So a view never goes back to an earlier plan.
func (m Mover) MoveTo(ctx context.Context, source Source) error {
	from, err := PointerOf(source.Table)
	if err != nil || !source.fits() {
		return err
	}
	to := Pointer{Generation: from.Generation + 1, Position: source.position(), LandsAvro: m.LandsAvro}
	to.Version = versionName(to.Generation, to.Sequence, rand.Text()[:8])

	writer := versionWriter{Source: source, store: m.Committer.Store, prefix: Folder(source.Table) + to.Version}
	err = writer.write(ctx)
	switch {
	case errors.Is(err, store.ErrNotFound) && !m.keptByAge(source):
		err = errOvertaken
	case err == nil:
		err = m.point(ctx, source, to)
	}
	if err != nil && fault.ClassOf(err) != fault.Unknown && m.Policy.GC && source.Table.GC() {
		// What cannot be deleted now goes with the versions of its generation.
		for _, key := range writer.keys {
			_ = m.Committer.Store.Delete(ctx, key)
		}
	}
	if errors.Is(err, errOvertaken) || errors.Is(err, catalog.ErrNoTable) {
		return nil
	}
	return err
}

// point commits the pointer, if cleaning cannot have taken any of the source's files. A cleaner with a later version of
// the table finds the pointer there. One with an earlier version touches no snapshot that the metadata still has.
func (m Mover) point(ctx context.Context, source Source, to Pointer) error {
	tried := false
	_, err := m.Committer.Amend(ctx, m.Policy.Lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		found, err := PointerOf(newest)
		switch {
		case err != nil:
			return false, err
		case newest.UUID != source.Table.UUID, !catalog.SameLists(newest, source.Table):
			return false, errOvertaken
		case tried && found.Generation >= to.Generation:
			// An earlier attempt may have landed, and have readers.
			return false, nil
		case found.Generation != to.Generation-1:
			return false, errOvertaken
		case !keptByMetadata(newest, source) && !m.keptByAge(source):
			return false, errOvertaken
		}
		tried = true
		to.Moved = time.Now().UTC()
		return true, to.store(next)
	})
	return err
}

// keptByMetadata reports whether a version of the table still has the source's snapshot and every one made since, among
// which are those that added the rewritten files. The source's alone proves nothing, since a tag may have kept it.
func keptByMetadata(table *catalog.Table, source Source) bool {
	var later int64
	for _, snapshot := range table.Snapshots {
		if snapshot.Sequence > source.Table.LastSequence {
			later++
		}
	}
	return table.Snapshot(source.Table.CurrentSnapshotID) != nil && later == table.LastSequence-source.Table.LastSequence
}

// keptByAge reports whether the files of a source's snapshot are too young to be cleaned. Half of the grace is left for
// the move itself, and for clocks that differ.
func (m Mover) keptByAge(source Source) bool {
	margin := m.Grace / 2
	return time.Since(source.Table.Current().Time()) < m.KeepDuration+margin || time.Since(source.Seen) < margin
}
