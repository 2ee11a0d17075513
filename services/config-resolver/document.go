package configresolver

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// document is what the user wrote, as it is stored. It never changes.
type document struct {
	Entries []settings.Entry `json:"entries"`
	// Started is the file of the last start with --config.
	Started []settings.Entry `json:"started"`
	// HasRowKeys is set if Started has the file's keys for which settings.ChangesRows holds. Earlier releases left those out.
	HasRowKeys bool `json:"hasRowKeys,omitempty"`
}

func (d *document) digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", d.Entries)))[:16]
}

func (d *document) equal(other *document) bool {
	return slices.Equal(d.Entries, other.Entries) && slices.Equal(d.Started, other.Started) && d.HasRowKeys == other.HasRowKeys
}

func fromFile(e settings.Entry) bool { return e.Source != settings.SetByCommand }

func find(entries []settings.Entry, entry settings.Entry) (settings.Entry, bool) {
	if at := slices.IndexFunc(entries, entry.SameKey); at >= 0 {
		return entries[at], true
	}
	return settings.Entry{}, false
}

// with puts an entry in the place of the one with its key, or at the end. It may change entries.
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
		isUnset := action == config.Unset && named
		isGoneFromFile := action == config.Apply && !named && fromFile(e)
		return isUnset || isGoneFromFile
	})
	for _, entry := range given {
		if action != config.Unset {
			entries = with(entries, entry)
		}
	}
	return &document{entries, d.Started, d.HasRowKeys}
}

// started returns the document after a start with --config. Only the keys that differ from the last
// start's file count as the user's latest word, so an unchanged file undoes nothing. wasRaised is store.WasRaised.
func (d *document) started(file []settings.Entry, wasRaised bool) *document {
	entries := slices.DeleteFunc(slices.Clone(d.Entries), func(e settings.Entry) bool {
		before, was := find(d.Started, e)
		_, is := find(file, e)
		return was && !is && fromFile(e) && e.Value == before.Value
	})
	isUpgrade := len(d.Started) > 0 && !d.HasRowKeys
	// The earlier release left no trace of a file if it ignored all of its keys.
	mayBeUpgrade := wasRaised && !d.HasRowKeys
	for _, entry := range file {
		// The earlier release ignored this line. To apply or refuse it now would change or stop the tables of an unchanged file.
		if isUpgrade && settings.ChangesRows(entry.Key) || mayBeUpgrade && settings.IsDataExpiryKey(entry.Key) {
			continue
		}
		before, was := find(d.Started, entry)
		current, _ := find(entries, entry)
		// A line that only moved keeps its value, and gets its new number.
		if !was || before.Value != entry.Value || current == before {
			entries = with(entries, entry)
		}
	}
	return &document{entries, file, len(file) > 0}
}
