package session

import (
	"context"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/postgres-source/database"
)

// refusalPause is the time after which a table's move is tried again. A try can wait for a lock, and holds up the log meanwhile.
const refusalPause = 15 * time.Second

// refusal is why a table could not be moved into or out of a publication.
type refusal struct {
	err error
	at  time.Time
}

// ownsPublications reports whether lakemill has made both publications, and so keeps their lists of tables.
func (s *Session) ownsPublications() bool {
	publications := s.source.Publications
	return len(publications) == 2 && publications[0].IsOwn && publications[1].IsOwn
}

// placeTables puts each chosen table into the publication that is safe for it, and takes every other out. It reports
// whether it tried to change anything.
func (s *Session) placeTables(ctx context.Context, listed []database.Listed, chosen []*database.Table) (hasTried bool) {
	wanted := map[uint32]string{}
	for _, table := range chosen {
		switch {
		case table.Obstacle != nil:
		case table.HasIdentity:
			wanted[table.OID] = s.Publication
		default:
			wanted[table.OID] = s.Publication + database.InsertsSuffix
		}
	}

	refusals := map[uint32]refusal{}
	for _, table := range listed {
		publication := wanted[table.OID]
		isPlaced := len(table.ListedIn) == 0 && publication == "" || slices.Equal(table.ListedIn, []string{publication})
		if isPlaced {
			continue
		}
		last, wasRefused := s.refusals[table.OID]
		if !wasRefused || time.Since(last.at) > refusalPause {
			hasTried = true
			last = refusal{err: s.move(ctx, table, publication), at: time.Now()}
		}
		if last.err == nil {
			continue
		}
		refusals[table.OID] = last
		if len(table.ListedIn) > 0 {
			s.warnings = append(s.warnings, last.err)
		}
	}
	s.refusals = refusals
	return hasTried
}

// move leaves a table in one publication, or with "" in none. It goes out of the others first, which takes fewer rights.
func (s *Session) move(ctx context.Context, table database.Listed, to string) error {
	for _, publication := range table.ListedIn {
		if publication == to {
			continue
		}
		if err := s.conn.Unpublish(ctx, publication, table); err != nil {
			return err
		}
	}
	if to == "" || slices.Contains(table.ListedIn, to) {
		return nil
	}
	return s.conn.Publish(ctx, to, table)
}

func (s *Session) whyUnpublished(table *database.Table) error {
	if last, wasRefused := s.refusals[table.OID]; wasRefused {
		return last.err
	}
	hint := database.PublishStatement(s.Publication, table.Listed)
	if !table.HasIdentity {
		hint = "give it a primary key first, or PostgreSQL will refuse its updates. Then: " + hint
	}
	return fault.Permanentf(hint, "it is not in the publication %s", s.Publication)
}
