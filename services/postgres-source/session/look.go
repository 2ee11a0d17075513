package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/postgres-source/choice"
	"github.com/lakemill/lakemill/services/postgres-source/database"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
)

// The time between two looks at the catalog is a multiple of what one takes, within two bounds.
const (
	lookMultiple     = 30
	leastLookPause   = 3 * time.Second
	longestLookPause = 20 * time.Second
)

func (s *Session) lookIfDue(ctx context.Context) error {
	pause := min(max(lookMultiple*s.lookTook, leastLookPause), longestLookPause)
	if !s.needsLook && time.Since(s.looked) < pause {
		return nil
	}
	return s.look(ctx)
}

// look holds every mirror against PostgreSQL's catalog. That finds new tables, and all that changes a table with no row
// in the log.
func (s *Session) look(ctx context.Context) error {
	now, flushed, err := s.readMoment(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	tables, err := s.chosenTables(ctx)
	if err != nil {
		return err
	}
	took := time.Since(began)

	found := s.name(tables)
	for name := range found {
		if s.mirrors[name] == nil {
			s.addMirror(name)
		}
	}
	if err := s.readNewMirrors(ctx); err != nil {
		return err
	}
	for name, m := range s.mirrors {
		m.table = found[name]
		s.review(m)
	}
	for _, m := range s.mirrors {
		if err := s.compare(ctx, m); err != nil {
			return err
		}
	}
	s.moments = s.moments.with(now, flushed)
	s.looked = began
	s.lookTook = took
	s.needsLook = false
	return nil
}

// chosenTables describes the chosen tables, once they are in the right publications.
func (s *Session) chosenTables(ctx context.Context) ([]*database.Table, error) {
	publications, err := s.conn.Publications(ctx, s.Publication, s.Slot)
	if err != nil {
		return nil, err
	}
	if !slices.Equal(publications, s.source.Publications) {
		return nil, errPublicationsChanged
	}
	listed, err := s.conn.List(ctx, s.source)
	if err != nil {
		return nil, err
	}

	var names []choice.Name
	var chosen []uint32
	for _, table := range listed {
		names = append(names, table.Name)
		if s.Choice.Takes(table.Name) {
			chosen = append(chosen, table.OID)
		}
	}
	s.warnings = nil
	for _, sentence := range s.Choice.Unused(names) {
		s.warnings = append(s.warnings, errors.New(sentence))
	}

	tables, err := s.conn.Describe(ctx, s.source, chosen...)
	if err != nil {
		return nil, err
	}
	if s.ownsPublications() && s.placeTables(ctx, listed, tables) {
		return s.conn.Describe(ctx, s.source, chosen...)
	}
	if !s.ownsPublications() && s.Choice.IsAll() {
		tables = slices.DeleteFunc(tables, func(t *database.Table) bool { return t.Publication == "" && t.Obstacle == nil })
	}
	return tables, nil
}

// name returns the tables by the names of their mirrors. Of several with one name, the one that has the mirror keeps
// it, and otherwise the oldest gets it.
func (s *Session) name(tables []*database.Table) map[events.Table]*database.Table {
	s.nameless = nil
	refuse := func(table *database.Table, err error) {
		report := pgsource.TableReport{Source: table.Name.String(), Phase: pgsource.LeftOut, Warnings: Problems(err)}
		s.nameless = append(s.nameless, report)
	}

	found := map[events.Table]*database.Table{}
	for _, table := range tables {
		name, err := s.Choice.Mirror(table.Name)
		if err != nil {
			refuse(table, fault.New(fault.Permanent, err, "rename its schema with --postgres-namespace"))
			continue
		}
		holder := found[name]
		if holder == nil {
			found[name] = table
			continue
		}
		if s.isMirrored(name, table) {
			holder, table = table, holder
			found[name] = holder
		}
		hint := "choose one of them with --postgres-tables, or rename one"
		refuse(table, fault.Permanentf(hint, "its mirror would be %s, which is that of %s", name, holder.Name))
	}
	return found
}

func (s *Session) isMirrored(name events.Table, table *database.Table) bool {
	m := s.mirrors[name]
	if m == nil {
		return false
	}
	marks, err := layout.FromMarks(m.track.Status().Landed.Marks)
	return err == nil && marks.OID == table.OID
}

// readNewMirrors reads the state of each mirror that is not known yet. One that is damaged holds up no other.
func (s *Session) readNewMirrors(ctx context.Context) error {
	var reads errgroup.Group
	reads.SetLimit(8)
	for _, m := range s.mirrors {
		if m.isRead {
			continue
		}
		reads.Go(func() error {
			err := m.track.Refresh(ctx)
			m.isRead = err == nil
			if fault.ClassOf(err) == fault.Permanent {
				return nil
			}
			return err
		})
	}
	return reads.Wait()
}

// review finds out whether a mirror can go on, or begin.
func (s *Session) review(m *mirror) {
	status := m.track.Status()
	switch {
	case !m.isRead:
		s.leaveOut(m, status.Trouble)
	case m.table == nil && !status.Landed.IsMirror() && time.Since(status.Moved) > time.Minute:
		s.forget(m)
	case m.table == nil:
		hint := fmt.Sprintf("end the mirror as docs/postgres.md says, or remove it: lakemill drop %s", m.name)
		s.leaveOut(m, fault.Permanentf(hint, "its table was dropped or renamed, or is no longer chosen, so it gets no more changes"))
	case m.table.Obstacle != nil:
		s.leaveOut(m, m.table.Obstacle)
	case m.table.Publication == "":
		s.leaveOut(m, s.whyUnpublished(m.table))
	case m.feed == nil && m.load == nil:
		s.adopt(m)
		if m.isWaiting() && m.table.Unreadable != nil {
			s.leaveOut(m, m.table.Unreadable)
		}
	}
}

// forget drops all that is kept of a mirror that neither side has.
func (s *Session) forget(m *mirror) {
	s.abandon(m)
	delete(s.mirrors, m.name)
	delete(s.record.Tables, m.name)
	s.sender.Forget(m.name)
}

// compare holds the layout of a mirror that follows its table against the one that the look has found.
func (s *Session) compare(ctx context.Context, m *mirror) error {
	if m.feed == nil {
		return nil
	}
	now := m.table.Layout
	if now.Equal(m.feed.Layout()) || m.coming != nil && now.Equal(m.coming.layout) {
		return nil
	}
	reason, err := s.whyReload(ctx, m.feed.Layout(), now)
	if err != nil {
		return err
	}
	if reason != "" {
		s.reload(m, reason)
		return nil
	}

	// Rows of the old layout may still come, up to the point at which the new one is sure to hold.
	at, err := s.conn.Now(ctx)
	if err != nil {
		return err
	}
	m.coming = &comingLayout{layout: now, at: at}
	s.reader.altering[m] = true
	s.alterReached()
	return nil
}

// whyReload is layout.WhyReload, but takes a new partition that is still empty as having come so.
func (s *Session) whyReload(ctx context.Context, old, now layout.Table) (string, error) {
	if unproven := layout.UnprovenPartitions(old, now); len(unproven) > 0 {
		areEmpty, err := s.conn.AreEmpty(ctx, unproven)
		if err != nil {
			return "", err
		}
		for _, oid := range unproven {
			partition := now.Partitions[oid]
			partition.CameEmpty = areEmpty
			now.Partitions[oid] = partition
		}
	}
	return layout.WhyReload(old, now), nil
}
