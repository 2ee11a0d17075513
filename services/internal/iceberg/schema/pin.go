package schema

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Pin is a column's type as a user fixes it, with the way to read its values.
type Pin struct {
	Type Type
	// Map makes the column a map from string to Type.
	Map bool
	// JSON keeps every value as its JSON text, a string with its quotes.
	JSON bool
	// Epoch reads numbers as times since 1970, in units of 10^-EpochDigits seconds.
	Epoch       bool
	EpochDigits int
}

// PinSpellings lists what ParsePin takes, for messages and docs.
const PinSpellings = "boolean, int, long, float, double, decimal(P,S), date, time, timestamp, timestamptz, string, uuid, " +
	"binary, fixed[N], json, epoch-s, epoch-ms, epoch-us, epoch-ns or map<string,T>"

// ParsePin reads one of PinSpellings.
func ParsePin(text string) (Pin, error) {
	var pin Pin
	plain := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if value, ok := strings.CutPrefix(plain, "map<string,"); ok && strings.HasSuffix(value, ">") {
		pin.Map = true
		plain = strings.TrimSuffix(value, ">")
	}

	if unit := slices.Index([]string{"epoch-s", "epoch-ms", "epoch-us", "epoch-ns"}, plain); unit >= 0 {
		pin.Type.Kind = TimestampTz
		pin.Epoch = true
		pin.EpochDigits = 3 * unit
		return pin, nil
	}
	if plain == "json" {
		pin.Type.Kind = String
		pin.JSON = true
		return pin, nil
	}
	var err error
	pin.Type, err = ParsePrimitive(plain)
	return pin, err
}

// Check refuses a pin that disagrees with a column that exists.
func (p Pin) Check(path string, f *Field) error {
	if p.matches(f) {
		return nil
	}
	return fault.Permanentf("remove lakemill.column."+path+", or first change the column with `lakemill retype`",
		"the column %s is %s, but is pinned as another type", path, f.TypeName())
}

func (p Pin) matches(f *Field) bool {
	if !p.Map {
		return f.Type == p.Type
	}
	return f.Kind == Map && f.Children[0].Kind == String && f.Children[1].Type == p.Type
}
