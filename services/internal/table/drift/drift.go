// Package drift is what a table of Debezium's events remembers of the database's table, so that it can tell when that is
// altered. It is a part of the table's state, and so commits together with the rows.
package drift

import (
	"maps"
	"slices"
	"time"
)

const (
	// WarningLife is how long a warning is shown. Nothing tells lakemill when a user has dealt with its cause.
	WarningLife = 7 * 24 * time.Hour
	// mostWarnings bounds the table's state. The oldest give way.
	mostWarnings = 20
)

// Source is the database's table, as its last event showed it. Its maps are never changed once it is shared.
type Source struct {
	// TableWideKey is set if a key is unique in the whole table, also under Hudi's partition field.
	TableWideKey bool `json:"tableWideKey,omitempty"`
	// Columns has the declared type of each column, by its key. The type is "" if the event declared none.
	Columns map[string]string `json:"columns,omitempty"`
	// Unfollowed says, by a column's key, why the column does not have its declared type.
	Unfollowed map[string]string `json:"unfollowed,omitempty"`
	// AlteredAt is the database's time, in milliseconds since 1970, of the event that last set Columns. It is 0 if unknown.
	AlteredAt int64 `json:"alteredAt,omitempty"`
}

// Update is what one batch has found.
type Update struct {
	Source
	// Warnings are by their topic. An empty one takes back an earlier one.
	Warnings map[string]string
}

// State is the zero value in a table that has had no such events.
type State struct {
	Source
	Warnings []Warning `json:"warnings,omitempty"`
}

// Warning tells of a change in the database that the table's earlier rows do not show.
type Warning struct {
	Topic string    `json:"topic"`
	Text  string    `json:"text"`
	At    time.Time `json:"at"`
}

// After returns the state that an update leaves. A nil update changes nothing.
func (s State) After(u *Update, now time.Time) State {
	if u == nil {
		return s
	}
	warnings := slices.DeleteFunc(slices.Clone(s.Warnings), func(w Warning) bool {
		_, replaced := u.Warnings[w.Topic]
		return replaced || now.Sub(w.At) >= WarningLife
	})
	for _, topic := range slices.Sorted(maps.Keys(u.Warnings)) {
		if text := u.Warnings[topic]; text != "" {
			warnings = append(warnings, Warning{Topic: topic, Text: text, At: now.UTC()})
		}
	}
	return State{Source: u.Source, Warnings: warnings[max(len(warnings)-mostWarnings, 0):]}
}

// Notices are the warnings that hold now, for a user.
func (s State) Notices(now time.Time) (notices []string) {
	for _, key := range slices.Sorted(maps.Keys(s.Unfollowed)) {
		notices = append(notices, s.Unfollowed[key])
	}
	for _, w := range s.Warnings {
		if now.Sub(w.At) < WarningLife {
			notices = append(notices, w.At.Format(time.DateOnly)+": "+w.Text)
		}
	}
	return notices
}
