package configresolver

import (
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// differences compares the effective settings. A namespace or a table is listed only where its change is not that of
// the scope above it.
func differences(before, after []settings.Entry) ([]config.Difference, error) {
	found := []config.Difference{}
	// changes has each scope's differences by their key.
	changes := map[events.Table]map[string]config.Difference{}
	for _, table := range settings.Scopes(slices.Concat(before, after)) {
		old, err := settings.Resolve(before, table)
		if err != nil {
			return nil, err
		}
		now, err := settings.Resolve(after, table)
		if err != nil {
			return nil, err
		}
		above, ok := changes[settings.NamespaceOf(table)]
		if !ok {
			above = changes[""]
		}
		changes[table] = map[string]config.Difference{}
		for _, d := range compare(old, now) {
			changes[table][d.Key] = d
			c, changesAbove := above[d.Key]
			repeats := sameText(c.Old, d.Old) && sameText(c.New, d.New)
			staysEmpty := isEmpty(d.Old) && isEmpty(d.New)
			if changesAbove && (repeats || staysEmpty) {
				continue
			}
			d.Table = table
			found = append(found, d)
		}
	}
	return found, nil
}

func isEmpty(text *string) bool { return text == nil || *text == "" }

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
