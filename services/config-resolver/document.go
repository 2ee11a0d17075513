package configresolver

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// document is what the user wrote, as it is stored. It never changes.
type document struct {
	Entries []settings.Entry `json:"entries"`
	// Started is the file of the last start with --config.
	Started []settings.Entry `json:"started"`
}

func (d *document) digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", d.Entries)))[:16]
}

func (d *document) equal(other *document) bool {
	return slices.Equal(d.Entries, other.Entries) && slices.Equal(d.Started, other.Started)
}

func fromFile(e settings.Entry) bool { return e.Source != settings.SetByCommand }

func find(entries []settings.Entry, entry settings.Entry) (settings.Entry, bool) {
	if at := slices.IndexFunc(entries, entry.SameKey); at >= 0 {
		return entries[at], true
	}
	return settings.Entry{}, false
}

func with(entries []settings.Entry, entry settings.Entry) []settings.Entry {
	if at := slices.IndexFunc(entries, entry.SameKey); at >= 0 {
		entries[at] = entry
		return entries
	}
	return append(entries, entry)
}

// changed returns the document after a user's command.
func (d *document) changed(action config.Action, given []settings.Entry) *document {
	entries := slices.DeleteFunc(slices.Clone(d.Entries), func(e settings.Entry) bool {
		_, named := find(given, e)
		return action == config.Unset && named || action == config.Apply && !named && fromFile(e)
	})
	for _, entry := range given {
		if action != config.Unset {
			entries = with(entries, entry)
		}
	}
	return &document{entries, d.Started}
}

// started returns the document after a start with --config. Only the keys that differ from the last
// start's file count as the user's latest word, so an unchanged file undoes nothing.
func (d *document) started(file []settings.Entry) *document {
	entries := slices.DeleteFunc(slices.Clone(d.Entries), func(e settings.Entry) bool {
		before, was := find(d.Started, e)
		_, is := find(file, e)
		return was && !is && fromFile(e) && e.Value == before.Value
	})
	for _, entry := range file {
		before, was := find(d.Started, entry)
		current, _ := find(entries, entry)
		// A line that only moved keeps its value, and gets its new number.
		if !was || before.Value != entry.Value || current == before {
			entries = with(entries, entry)
		}
	}
	return &document{entries, file}
}

// differences compares the effective settings. A table is listed only where it differs from all tables.
func differences(before, after []settings.Entry) ([]config.Difference, error) {
	found := []config.Difference{}
	common := map[string]config.Difference{}
	for _, table := range append([]events.Table{""}, settings.NamedTables(slices.Concat(before, after))...) {
		old, err := settings.Resolve(before, table)
		if err != nil {
			return nil, err
		}
		now, err := settings.Resolve(after, table)
		if err != nil {
			return nil, err
		}
		for _, d := range compare(old, now) {
			if table == "" {
				common[d.Key] = d
			} else if c, ok := common[d.Key]; ok && sameText(c.Old, d.Old) && sameText(c.New, d.New) {
				continue
			}
			d.Table = table
			found = append(found, d)
		}
	}
	return found, nil
}

func sameText(a, b *string) bool { return a == b || a != nil && b != nil && *a == *b }

func compare(old, now *settings.Resolved) (found []config.Difference) {
	before := old.Shown()
	for _, line := range now.Lines {
		d := config.Difference{Key: line.Key, New: &line.Value, Origin: line.Origin, Reason: line.Reason}
		if value, had := before[line.Key]; had {
			d.Old = &value
		}
		delete(before, line.Key)
		if value, had := old.Values[line.Key]; !had || value != now.Values[line.Key] {
			found = append(found, d)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		found = append(found, config.Difference{Key: key, Old: new(before[key]), Origin: settings.OriginDefault, Reason: "removed"})
	}
	return found
}
