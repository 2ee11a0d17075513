package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/advice"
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

// epochUnits each have three more digits than the one before.
var epochUnits = []string{"epoch-s", "epoch-ms", "epoch-us", "epoch-ns"}

// ParsePin reads one of PinSpellings.
func ParsePin(text string) (Pin, error) {
	var pin Pin
	plain := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if value, ok := strings.CutPrefix(plain, "map<string,"); ok && strings.HasSuffix(value, ">") {
		pin.Map = true
		plain = strings.TrimSuffix(value, ">")
	}

	if unit := slices.Index(epochUnits, plain); unit >= 0 {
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

// MarshalText is the spelling that ParsePin reads.
func (p Pin) MarshalText() ([]byte, error) {
	text := p.Type.String()
	switch {
	case p.Epoch:
		text = epochUnits[p.EpochDigits/3]
	case p.JSON:
		text = "json"
	}
	if p.Map {
		text = "map<string," + text + ">"
	}
	return []byte(text), nil
}

// UnmarshalText is ParsePin.
func (p *Pin) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePin(string(text))
	return err
}

// Check refuses a pin that disagrees with a column that exists.
func (p Pin) Check(path string, f *Field) error {
	if p.matches(f) {
		return nil
	}
	conflict := fmt.Errorf("the column %s is %s, but is pinned as another type", path, f.TypeName())
	return advice.Setting(conflict, "a pin changes no column that exists, so take it off", "lakemill.column."+path+"=")
}

func (p Pin) matches(f *Field) bool {
	if !p.Map {
		return f.Type == p.Type
	}
	return f.Kind == Map && f.Children[0].Kind == String && f.Children[1].Type == p.Type
}
