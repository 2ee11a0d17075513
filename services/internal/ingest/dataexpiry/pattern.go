package dataexpiry

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Pattern reads times from text, by the letters of Java's DateTimeFormatter. Text with no offset is in UTC.
//
// Go's layouts cannot stand in for it, since they have no way to quote text that looks like a part of a time.
type Pattern struct {
	text  string
	parts []part
	// matcher has a group for each of the parts.
	matcher *regexp.Regexp
}

// part is a run of one letter, or else literal text.
type part struct {
	letter  byte
	width   int
	literal string
}

const monthNames = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"

// expressions has what each run of letters matches, but for the fraction of a second.
var expressions = map[string]string{
	"yyyy": `\d{4}`, "yy": `\d\d`,
	"MMM": monthNames, "MM": `\d\d`, "M": `\d\d?`,
	"dd": `\d\d`, "d": `\d\d?`,
	"HH": `\d\d`, "H": `\d\d?`,
	"mm": `\d\d`, "m": `\d\d?`,
	"ss": `\d\d`, "s": `\d\d?`,
	"X": `Z|[+-]\d\d(?:\d\d)?`, "XX": `Z|[+-]\d{4}`, "XXX": `Z|[+-]\d\d:\d\d`,
	"x": `[+-]\d\d(?:\d\d)?`, "xx": `[+-]\d{4}`, "xxx": `[+-]\d\d:\d\d`,
	"Z": `[+-]\d{4}`, "ZZ": `[+-]\d{4}`, "ZZZ": `[+-]\d{4}`,
}

// ParsePattern refuses letters that it does not know, and a pattern that does not name a day.
func ParsePattern(text string) (*Pattern, error) {
	p := &Pattern{text: text}
	var source strings.Builder
	for rest := text; rest != ""; {
		next, length, err := firstPart(rest)
		if err != nil {
			return nil, err
		}
		if next.letter != 0 && p.has(next.letter) {
			return nil, fmt.Errorf("it has %c twice; MM is the month, and mm the minute", next.letter)
		}
		expression, known := next.expression()
		if !known {
			return nil, fmt.Errorf("lakemill does not read %s; put plain text in single quotes", rest[:length])
		}
		source.WriteString("(" + expression + ")")
		p.parts = append(p.parts, next)
		rest = rest[length:]
	}
	if !p.has('y') || !p.has('M') || !p.has('d') {
		return nil, errors.New("it needs a year (yyyy), a month (MM) and a day (dd)")
	}
	var err error
	p.matcher, err = regexp.Compile("^" + source.String() + "$")
	return p, err
}

var (
	quotedText = regexp.MustCompile(`^'((?:[^']|'')*)'`)
	plainText  = regexp.MustCompile(`^[^A-Za-z'\[\]{}#]+`)
)

// firstPart returns the part that a pattern begins with, and its length there.
func firstPart(pattern string) (part, int, error) {
	if plain := plainText.FindString(pattern); plain != "" {
		return part{literal: plain}, len(plain), nil
	}
	if pattern[0] == '\'' {
		quoted := quotedText.FindStringSubmatch(pattern)
		switch {
		case quoted == nil:
			return part{}, 0, errors.New("a quote is not closed")
		case quoted[1] == "":
			return part{literal: "'"}, len(quoted[0]), nil
		}
		return part{literal: strings.ReplaceAll(quoted[1], "''", "'")}, len(quoted[0]), nil
	}
	run := part{letter: pattern[0], width: len(pattern) - len(strings.TrimLeft(pattern, pattern[:1]))}
	if run.letter == 'u' {
		// Java's two kinds of year differ only before the year 1.
		run.letter = 'y'
	}
	return run, run.width, nil
}

func (p part) expression() (source string, known bool) {
	switch p.letter {
	case 0:
		return regexp.QuoteMeta(p.literal), true
	case 'S':
		return fmt.Sprintf(`\d{%d}`, p.width), p.width <= 9
	}
	source, known = expressions[p.letters()]
	return source, known
}

func (p part) letters() string { return strings.Repeat(string(p.letter), p.width) }

func (p *Pattern) has(letter byte) bool {
	return slices.ContainsFunc(p.parts, func(other part) bool { return other.letter == letter })
}

// String is the pattern as it was written.
func (p *Pattern) String() string { return p.text }

// Parse reports false for text that is not of the pattern, or names no time. What the pattern lacks of a time of day is 0.
func (p *Pattern) Parse(text []byte) (time.Time, bool) {
	groups := p.matcher.FindStringSubmatch(string(text))
	if groups == nil {
		return time.Time{}, false
	}
	// numbers are by letter, and offset is in seconds east of UTC.
	var numbers [128]int
	var offset int
	for i, each := range p.parts {
		found := groups[i+1]
		switch {
		case each.letter == 0:
		case each.letter == 'X', each.letter == 'x', each.letter == 'Z':
			offset = offsetOf(found)
		case each.letter == 'S':
			numbers['S'] = number((found + "00000000")[:9])
		case each.letter == 'M' && each.width == 3:
			numbers['M'] = strings.Index(monthNames, found)/len("Jan|") + 1
		case each.letter == 'y' && each.width == 2:
			numbers['y'] = 2000 + number(found)
		default:
			numbers[each.letter] = number(found)
		}
	}

	month := time.Month(numbers['M'])
	at := time.Date(numbers['y'], month, numbers['d'], numbers['H'], numbers['m'], numbers['s'], numbers['S'], time.UTC)
	// time.Date carries what is out of range over to the next larger part.
	inRange := at.Month() == month && at.Day() == numbers['d'] && at.Hour() == numbers['H'] && at.Minute() == numbers['m']
	return at.Add(-time.Duration(offset) * time.Second), inRange
}

// number reads text that is known to be digits.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// offsetOf reads Z, +01, +0130 or +01:30.
func offsetOf(text string) (seconds int) {
	digits := strings.ReplaceAll(text[1:], ":", "") + "0000"
	seconds = number(digits[:2])*3600 + number(digits[2:4])*60
	if text[0] == '-' {
		return -seconds
	}
	return seconds
}

// sortedText spells a time in UTC. It reports false unless the pattern's texts sort as their times do.
func (p *Pattern) sortedText(at time.Time) (string, bool) {
	at = at.UTC()
	wanted := []string{"yyyy", "MM", "dd", "HH", "mm", "ss", "S"}
	spelled := strings.Fields(strings.Replace(at.Format("2006 01 02 15 04 05.000000000"), ".", " ", 1))
	var text strings.Builder
	next := 0
	for _, each := range p.parts {
		if each.letter == 0 {
			text.WriteString(each.literal)
			continue
		}
		if next == len(wanted) || !strings.HasPrefix(each.letters(), wanted[next]) || each.width > len(spelled[next]) {
			return "", false
		}
		text.WriteString(spelled[next][:each.width])
		next++
	}
	return text.String(), true
}
