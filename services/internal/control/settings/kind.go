package settings

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// kind is a key's type.
type kind struct {
	// Allowed says which values the key takes.
	Allowed string
	// set stores a value, and returns its one spelling. argument is what fills the placeholder.
	set func(t *Table, argument, text string) (string, error)
}

// errNotAllowed needs no more words than the key's Allowed.
var errNotAllowed = errors.New("not allowed")

// typed makes the kind of a key that is stored in one field. parse returns the value and its one spelling.
func typed[T any](allowed string, field func(*Table) *T, parse func(string) (T, string, error)) kind {
	return kind{allowed, func(t *Table, _, text string) (spelling string, err error) {
		*field(t), spelling, err = parse(text)
		return spelling, err
	}}
}

func allowedIf(ok bool) error {
	if ok {
		return nil
	}
	return errNotAllowed
}

func parseBool(text string) (bool, string, error) {
	text = strings.ToLower(text)
	return text == "true", text, allowedIf(text == "true" || text == "false")
}

func boolean(field func(*Table) *bool) kind { return typed("true or false", field, parseBool) }

func listOf(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

// findChoice finds text among the choices, in any letter case.
func findChoice(text string, choices []string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(text, choice) {
			return choice, nil
		}
	}
	return "", errNotAllowed
}

func oneOf[T ~string](field func(*Table) *T, choices ...string) kind {
	return typed(listOf(choices), field, func(text string) (T, string, error) {
		choice, err := findChoice(text, choices)
		return T(choice), choice, err
	})
}

// either is a choice whose first word means false, and whose others mean true.
func either(field func(*Table) *bool, choices ...string) kind {
	return typed(listOf(choices), field, func(text string) (bool, string, error) {
		choice, err := findChoice(text, choices)
		return choice != choices[0], choice, err
	})
}

func whole[T int | int64](field func(*Table) *T, least int64) kind {
	return typed(fmt.Sprintf("a whole number from %d up", least), field, func(text string) (T, string, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		return T(n), strconv.FormatInt(n, 10), allowedIf(err == nil && n >= least)
	})
}

func ratio(field func(*Table) *float64) kind {
	return typed("a number from 0 to 1", field, func(text string) (float64, string, error) {
		n, err := strconv.ParseFloat(text, 64)
		return n, strconv.FormatFloat(n, 'f', -1, 64), allowedIf(err == nil && n >= 0 && n <= 1)
	})
}

// count is a duration given as a bare number of units.
func count(field func(*Table) *time.Duration, unit time.Duration, units string, least int64) kind {
	allowed := fmt.Sprintf("%s, from %d up", units, least)
	if least < 0 {
		allowed = units + ", or -1 for never"
	}
	return typed(allowed, field, func(text string) (time.Duration, string, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		return time.Duration(min(n, longest/int64(unit))) * unit, strconv.FormatInt(n, 10), allowedIf(err == nil && n >= least)
	})
}

// longest is about 70 years. Two such durations can be added.
const longest = math.MaxInt64 / 4

var durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?)(milliseconds?|millis|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|h|days?|d)`)

func parseDuration(text string) (time.Duration, bool) {
	var total float64
	if text == "0" {
		return 0, true
	}
	for rest := text; rest != ""; {
		match := durationPart.FindStringSubmatch(rest)
		if match == nil {
			return 0, false
		}
		unitsByLetter := map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}
		unit := unitsByLetter[match[2][0]]
		if match[2] == "ms" || strings.HasPrefix(match[2], "milli") {
			unit = time.Millisecond
		}
		n, _ := strconv.ParseFloat(match[1], 64)
		total += n * float64(unit)
		rest = rest[len(match[0]):]
	}
	return time.Duration(min(total, longest)), text != ""
}

func duration(field func(*Table) *time.Duration, least time.Duration) kind {
	allowed := "a duration such as 500ms, 5s, 10min, 1h or 7d"
	if least > 0 {
		allowed += ", above 0"
	}
	return typed(allowed, field, func(text string) (time.Duration, string, error) {
		text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
		d, ok := parseDuration(text)
		return d, text, allowedIf(ok && d >= least)
	})
}

// splitList reads items separated by commas.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func list(allowed string, field func(*Table) *[]string, check func([]string) error) kind {
	return typed(allowed, field, func(text string) ([]string, string, error) {
		items := splitList(text)
		if check != nil {
			if err := check(items); err != nil {
				return nil, "", err
			}
		}
		return items, strings.Join(items, ","), nil
	})
}
