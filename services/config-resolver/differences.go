package configresolver

import (
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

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

// compare lists the keys whose effective value differs. It compares secrets by their real values, and shows them masked.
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
