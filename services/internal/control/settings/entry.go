package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/lakemill/lakemill/events"
)

// Entry is one thing that a user wrote.
type Entry struct {
	// Table is empty if the entry is for every table, and NS.* if it is for those of a namespace.
	Table events.Table `json:"table,omitempty"`
	Key   string       `json:"key"`
	Value string       `json:"value"`
	// Source is a file and a line, or SetByCommand.
	Source string `json:"source"`
}

// SetByCommand is the source of an entry that came from no file.
const SetByCommand = "config set"

// Name is the entry's key as a user writes it.
func (e Entry) Name() string {
	if e.Table != "" {
		return "table." + string(e.Table) + "." + e.Key
	}
	return e.Key
}

// SameKey reports whether two entries set the same thing.
func (e Entry) SameKey(other Entry) bool {
	return e.Table == other.Table && strings.EqualFold(e.Key, other.Key)
}

// ErrInvalid marks settings that a user must correct.
var ErrInvalid = errors.New("wrong settings")

type invalid struct{ text string }

func (e *invalid) Error() string { return e.text }
func (e *invalid) Unwrap() error { return ErrInvalid }

// Invalid makes an error that is ErrInvalid.
func Invalid(format string, args ...any) error { return &invalid{fmt.Sprintf(format, args...)} }

// Normalize checks each entry alone, and gives it its registered key and spelling. Of two entries
// for one thing the later stays. Keys of other systems come back by name only, since their values
// may be secrets. All errors are reported, one a line.
func Normalize(written []Entry) (entries []Entry, ignored []string, err error) {
	var problems []error
	for _, entry := range written {
		entry, key, argument, err := Identify(entry)
		if err == nil && key != nil {
			entry.Value, err = key.check(entry, argument)
		}
		switch {
		case err != nil:
			problems = append(problems, err)
		case key == nil:
			ignored = append(ignored, entry.Key)
		default:
			entries = append(slices.DeleteFunc(entries, entry.SameKey), entry)
		}
	}
	slices.Sort(ignored)
	return entries, slices.Compact(ignored), errors.Join(problems...)
}

// Identify gives an entry its table and its registered key. The key is nil if it is another system's.
func Identify(entry Entry) (_ Entry, key *Key, argument string, err error) {
	written := entry.Key
	if rest, ok := strings.CutPrefix(entry.Key, "table."); ok {
		// The parts are the namespace, the table's name and the key, unless the user left out the namespace.
		parts := strings.SplitN(rest, ".", 3)
		lacksNamespace := len(parts) > 1 && isOurs(strings.Join(parts[1:], "."))
		switch {
		case len(parts) == 3 && (isOurs(parts[2]) || !lacksNamespace):
			entry.Table, err = ParseScope(parts[0] + "." + parts[1])
			if err != nil && isOurs(parts[2]) {
				return entry, nil, "", Invalid("%s: %s: %v", entry.Source, written, err)
			}
			entry.Key = parts[2]
		case lacksNamespace && parts[0] == "*":
			return entry, nil, "", Invalid("%s: %s is for every table; leave out table.*.", entry.Source, written)
		case lacksNamespace:
			return entry, nil, "", Invalid("%s: %s needs the table's namespace: write table.%s.%s", entry.Source, written,
				events.DefaultNamespace, rest)
		}
	}
	entry.Key = modernKey(entry.Key)
	key, argument = lookUp(entry.Key)
	switch {
	// To ignore a misspelled key of data expiry could delete the wrong rows.
	case key == nil && (strings.HasPrefix(strings.ToLower(entry.Key), "lakemill.") || IsDataExpiryKey(entry.Key)):
		return entry, nil, "", Invalid("%s: %s is not a setting; did you mean %s?", entry.Source, entry.Key, nearest(entry.Key))
	case key == nil:
		entry.Key = written
		return entry, nil, "", nil
	case key.Job && entry.Key != modernKey(written):
		return entry, nil, "", Invalid("%s: %s is for the whole job; leave out table.%s.", entry.Source, entry.Key, entry.Table)
	case key.Job:
		entry.Table = ""
	}
	entry.Key = key.fill(argument)
	return entry, key, argument, checkScope(entry)
}

// modernKey gives a key of Hudi's DeltaStreamer the name that it has in Hudi Streamer.
func modernKey(key string) string {
	if rest, ok := strings.CutPrefix(key, "hoodie.deltastreamer."); ok {
		return "hoodie.streamer." + rest
	}
	return key
}

func isOurs(name string) bool {
	key, _ := lookUp(modernKey(name))
	return key != nil || strings.HasPrefix(name, "lakemill.")
}

func (k *Key) check(entry Entry, argument string) (string, error) {
	if k.switchesOff(entry, argument) {
		return "", nil
	}
	scratch, _ := parseEach(nil)
	value, err := k.set(scratch, argument, strings.TrimSpace(entry.Value))
	entry.Value = Masked(entry.Key, entry.Value)
	switch {
	case errors.Is(err, errNotAllowed):
		return "", Invalid("%s: %s cannot be %q; it takes %s", entry.Source, entry.Key, entry.Value, k.Allowed)
	case err != nil:
		return "", Invalid("%s: %s cannot be %q: %v; it takes %s", entry.Source, entry.Key, entry.Value, err, k.Allowed)
	}
	return value, nil
}

// nearest returns the registered key that is the fewest edits away from a name.
func nearest(name string) string {
	best := ""
	least := math.MaxInt
	for _, section := range Registry() {
		for _, key := range section.Keys {
			candidate := key.Name
			if parts := strings.SplitN(name, ".", 3); key.isFamily() && strings.HasSuffix(key.Name, ">") && len(parts) == 3 {
				candidate = key.fill(parts[2])
			}
			distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
			if candidate != key.Name {
				distance *= 3 // the part that was copied from the name proves nothing
			}
			if distance < least {
				best = candidate
				least = distance
			}
		}
	}
	return best
}

// IgnoredWarning is the one warning for all keys that have no effect, or "".
func IgnoredWarning(ignored []string) string {
	if len(ignored) == 0 {
		return ""
	}
	return "these keys have no effect in lakemill and are ignored: " + strings.Join(ignored, ", ")
}
