package commit

import (
	"maps"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/drift"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// StateProperty is the table property that holds State. No expiry of snapshots removes a property.
const StateProperty = "lakemill.state"

// State is what lakemill keeps in a table's metadata, and so changes atomically with it.
type State struct {
	// Checkpoints change only together with a new snapshot.
	Checkpoints []Checkpoint `json:"positions"`
	// Epochs fence writes, by owner. A write can commit only under its owner's current epoch.
	Epochs map[string]int64 `json:"epochs,omitempty"`
	// SeriesEnds has the id of the last write of each recent series that may still have a marker. It tells that the
	// writes before it have committed, also once their snapshots are gone.
	SeriesEnds []int64 `json:"seriesEnds,omitempty"`
	// Announced is a sequence number up to which every commit is known to have been announced.
	Announced int64 `json:"announced"`
	// Retired is the sequence number up to which the snapshots' rejects have been replayed.
	Retired int64 `json:"retired,omitempty"`
	// Undone has the commits that rewinds have taken back. Their rejects and their counts of messages no longer hold.
	Undone Spans `json:"undone,omitempty"`
	// Sent has the chains of the events that the table has routed to others.
	Sent []Chain `json:"sent,omitempty"`
	// Received has, by a chain's id, the number of the last section that is in the table or its rejects.
	Received map[string]uint64 `json:"received,omitempty"`
	// Published is the ledger of the files that `publish --once` has sent.
	Published Published `json:"published,omitzero"`
	// Postgres is set in a table that mirrors one of PostgreSQL's.
	Postgres pgmirror.State `json:"postgres,omitzero"`
	// StagedList names the last list of the files of that mirror's staged copy: see package staging.
	StagedList string `json:"stagedList,omitempty"`
	// Differences are those of that mirror as of lakemill's last commit: see the function of that name.
	Differences pgmirror.Differences `json:"differences,omitzero"`
	// Drift is set in a table that takes Debezium's events.
	Drift drift.State `json:"drift,omitzero"`
	// Key has the field ids of a keyed table's key.
	Key []int `json:"key,omitempty"`
	// Numbers has, by field id, the Protobuf field that fills a column.
	Numbers map[int]schema.FieldNumber `json:"numbers,omitempty"`
	// FieldNames has the names that a Protobuf field or a column of PostgreSQL has had, by its number, for the masks.
	FieldNames map[string][]string `json:"fieldNames,omitempty"`
	// Truncated is the sequence number that a keyed table's last truncate followed.
	Truncated int64 `json:"truncated,omitempty"`
	// LastMinor and LastFull are when the last minor and the last full compaction ran, or else when the table was created.
	LastMinor time.Time `json:"lastMinor"`
	LastFull  time.Time `json:"lastFull"`
	// FullSequence is the sequence number of the last full rewrite's last commit.
	FullSequence int64 `json:"fullSequence,omitempty"`
}

// Checkpoint says that every message of a stream that matches a filter, up to a sequence, is in the
// table or its rejects.
type Checkpoint struct {
	Stream string `json:"stream"`
	// Created and Time, which is that of the message at Sequence, tell whether a stream of this name
	// is still the one that was read.
	Created  time.Time `json:"created"`
	Filter   string    `json:"filter"`
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
}

func (p Checkpoint) equal(other Checkpoint) bool {
	return p.Stream == other.Stream && p.Filter == other.Filter && p.Sequence == other.Sequence &&
		p.Created.Equal(other.Created) && p.Time.Equal(other.Time)
}

// IsOnUsersStream reports whether the checkpoint is on another stream than lakemill's own.
func (p Checkpoint) IsOnUsersStream() bool { return p.Stream != events.IngestStream }

// Reaches reports whether a checkpoint is on the same stream as another, and at or past it by both sequence and time.
func (p Checkpoint) Reaches(other Checkpoint) bool {
	sameStream := p.Stream == other.Stream && p.Created.Equal(other.Created)
	return sameStream && p.Sequence >= other.Sequence && !p.Time.Before(other.Time)
}

// StateOf reads a table's state.
func StateOf(table *catalog.Table) (State, error) {
	var state State
	stored, ok := table.Properties[StateProperty]
	if !ok {
		return state, nil
	}
	err := store.DecodeRecord([]byte(stored), "the property "+StateProperty+" of "+string(table.Name), &state)
	return state, err
}

// Foreign reports whether a table is in a REST catalog, and lakemill has never committed to it.
func Foreign(table *catalog.Table) bool {
	return table.Outside && table.Properties[StateProperty] == ""
}

// after returns the state that a change leaves, whose snapshot has the given sequence number and time.
func (s State) after(c *Change, sequence int64, now time.Time) State {
	s = s.Fenced(c.epochs).Moved(c.Moves).Routed(c.Routing)
	s.Announced = max(s.Announced, c.announced)
	if w := c.Write; w.series != nil {
		s.SeriesEnds = w.series.endsAfter(s.SeriesEnds, w)
	}
	s = s.WithFieldsOf(&c.Shape)
	s.Drift = s.Drift.After(c.Drift, now)
	s.Published = s.Published.with(c.Published)
	s = s.withPostgresOf(c)
	if c.Retire != nil {
		s.Retired = c.Retire.Through
	}
	if c.Keyed != nil {
		s.Key = c.Keyed.Key
		if c.Keyed.Truncated {
			s.Truncated = c.Write.Sequence
		}
	}

	if c.Minor || s.LastMinor.IsZero() {
		s.LastMinor = now
	}
	if c.Full || s.LastFull.IsZero() {
		s.LastFull = now
	}
	if c.Full {
		s.FullSequence = sequence
	}
	return s
}

// WithFieldsOf returns the state with what a change knows of Protobuf's fields. Another shard may have known others.
func (s State) WithFieldsOf(c *Shape) State {
	if len(c.Numbers) > 0 {
		numbers := map[int]schema.FieldNumber{}
		maps.Copy(numbers, s.Numbers)
		maps.Copy(numbers, c.Numbers)
		s.Numbers = numbers
	}
	if len(c.FieldNames) > 0 {
		names := maps.Clone(c.FieldNames)
		for id, earlier := range s.FieldNames {
			both := slices.Concat(earlier, names[id])
			slices.Sort(both)
			names[id] = slices.Compact(both)
		}
		s.FieldNames = names
	}
	return s
}

// Fenced returns the state with no epoch below the given ones.
func (s State) Fenced(epochs map[string]int64) State {
	raised := map[string]int64{}
	maps.Copy(raised, s.Epochs)
	for owner, epoch := range epochs {
		raised[owner] = max(raised[owner], epoch)
	}
	s.Epochs = raised
	return s
}

// Store writes the state into metadata.
func (s State) Store(metadata *catalog.Metadata) error {
	data, err := store.EncodeRecord(s)
	metadata.Properties[StateProperty] = string(data)
	return err
}

// Checkpoint returns the checkpoint of a filter on the stream that was created at a time. If there is none, its Sequence is 0.
func (s State) Checkpoint(stream string, created time.Time, filter string) Checkpoint {
	none := Checkpoint{Stream: stream, Created: created, Filter: filter}
	if at := slices.IndexFunc(s.Checkpoints, none.samePlace); at >= 0 {
		return s.Checkpoints[at]
	}
	return none
}

// samePlace reports whether two checkpoints are of the same filter on the same stream, wherever they stand.
func (p Checkpoint) samePlace(other Checkpoint) bool {
	return p.Stream == other.Stream && p.Filter == other.Filter && p.Created.Equal(other.Created)
}

// Moved returns the state with the moves made. It keeps the filter's checkpoints on the last few other streams
// that had the same name, since one of them may be the stream of a second job that shares the warehouse.
func (s State) Moved(moves []Move) State {
	const keptNamesakes = 4
	s.Checkpoints = slices.Clone(s.Checkpoints)
	for _, move := range moves {
		s.Checkpoints = slices.DeleteFunc(s.Checkpoints, move.supersedes)
		var namesakes []int
		for i, other := range s.Checkpoints {
			if other.Stream == move.To.Stream && other.Filter == move.To.Filter {
				namesakes = append(namesakes, i)
			}
		}
		if len(namesakes) > keptNamesakes {
			oldest := namesakes[0]
			s.Checkpoints = slices.Delete(s.Checkpoints, oldest, oldest+1)
		}
		s.Checkpoints = append(s.Checkpoints, move.To)
	}
	return s
}

// supersedes reports whether a stored checkpoint goes when the move is made.
func (m Move) supersedes(stored Checkpoint) bool {
	return m.To.samePlace(stored) || (m.Replaces != nil && m.To.Reaches(stored) && m.Replaces(stored.Filter))
}
