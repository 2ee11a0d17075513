package scalar

import (
	"regexp"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Rows hold times in microseconds.
const (
	MicrosPerSecond = 1_000_000
	MicrosPerDay    = 86_400 * MicrosPerSecond
)

// firstDay and lastDay are those of the calendar, counted from 1970.
const firstDay, lastDay = -719_162, 2_932_896

// InCalendar reports whether a time is in the years 1 to 9999, which every engine can show.
func InCalendar(micros int64) bool {
	return micros >= firstDay*MicrosPerDay && micros < (lastDay+1)*MicrosPerDay
}

// DayInCalendar is InCalendar for a date.
func DayInCalendar(days int64) bool { return days >= firstDay && days <= lastDay }

// InstantInCalendar is InCalendar for a time that may be too far off to count in microseconds.
func InstantInCalendar(at time.Time) bool {
	const secondsPerDay = MicrosPerDay / MicrosPerSecond
	return at.Unix() >= firstDay*secondsPerDay && at.Unix() < (lastDay+1)*secondsPerDay
}

// ParseTimestamp reads an ISO 8601 date, or a date and time with or without a zone. It returns days
// for a Date, microseconds for the others, and the kind String for anything else.
func ParseTimestamp(text []byte) (int64, schema.Kind) {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' {
		return 0, schema.String
	}
	century := twoDigits(text)
	year := twoDigits(text[2:])
	month := twoDigits(text[5:])
	day := twoDigits(text[8:])
	if century|year|month|day < 0 {
		return 0, schema.String
	}
	year += 100 * century
	if year < 1 || month < 1 || month > 12 || day < 1 || day > daysIn(year, month) {
		return 0, schema.String
	}
	days := daysSince1970(year, month, day)
	if len(text) == 10 {
		return days, schema.Date
	}

	if text[10] != 'T' && text[10] != 't' && text[10] != ' ' {
		return 0, schema.String
	}
	clock, zone := ParseShortClock(text[11:])
	if clock < 0 {
		return 0, schema.String
	}
	micros := days*MicrosPerDay + clock
	if len(zone) == 0 {
		return micros, schema.Timestamp
	}
	minutes, ok := parseZone(zone)
	micros -= minutes * 60 * MicrosPerSecond
	if !ok || !InCalendar(micros) {
		return 0, schema.String
	}
	return micros, schema.TimestampTz
}

// ParseClock reads HH:MM:SS with any fraction, cut to microseconds. The time is -1 if there is none.
func ParseClock(text []byte) (micros int64, rest []byte) {
	if len(text) < 8 || text[2] != ':' || text[5] != ':' {
		return -1, nil
	}
	hour := twoDigits(text)
	minute := twoDigits(text[3:])
	second := twoDigits(text[6:])
	if hour|minute|second < 0 || hour > 23 || minute > 59 || second > 59 {
		return -1, nil
	}
	micros = ((hour*60+minute)*60 + second) * MicrosPerSecond
	rest = text[8:]
	if len(rest) < 2 || rest[0] != '.' || rest[1]-'0' > 9 {
		return micros, rest
	}
	units := [...]int64{100_000, 10_000, 1000, 100, 10, 1}
	at := 1
	for ; at < len(rest) && rest[at]-'0' <= 9; at++ {
		if at <= len(units) {
			micros += int64(rest[at]-'0') * units[at-1]
		}
	}
	return micros, rest[at:]
}

// ParseShortClock is ParseClock that also reads HH:MM.
func ParseShortClock(text []byte) (micros int64, rest []byte) {
	const length = len("15:04")
	if len(text) < length || len(text) > length && text[length] == ':' {
		return ParseClock(text)
	}
	hour := twoDigits(text)
	minute := twoDigits(text[3:])
	if text[2] != ':' || hour|minute < 0 || hour > 23 || minute > 59 {
		return -1, nil
	}
	return (hour*60 + minute) * 60 * MicrosPerSecond, text[length:]
}

// MayBeSpan reports whether a time with a zone is as likely to mean from one time to another, as "2026-05-06 08:00-09:00" is.
func MayBeSpan(instant []byte) bool {
	const form = "2006-01-02 15:04-15:04"
	return len(instant) == len(form) && instant[10] == ' ' && instant[16] == '-'
}

// spelledInstant has a date with its time, and then either UTC by name or an offset. What may follow an offset says no
// more than it: Java's region, or Go's abbreviation and monotonic clock.
var spelledInstant = regexp.MustCompile(
	`^(.{10}[Tt ][\d:.]+) ?(?:UTC|GMT|([Zz]|[+-][\d:]+)(?:\[[\w/:+-]+\]|(?: [A-Za-z+-][\w+-]*)(?: m=[+-][\d.]+)?)?)$`)

// ParseSpelledInstant reads a time with a zone as BigQuery, Go and Java print it, in microseconds.
func ParseSpelledInstant(text []byte) (micros int64, ok bool) {
	const longest = 100
	if len(text) > longest {
		return 0, false
	}
	parts := spelledInstant.FindSubmatch(text)
	if parts == nil {
		return 0, false
	}
	zone := parts[2]
	if zone == nil {
		zone = []byte("Z")
	}
	micros, kind := ParseTimestamp(slices.Concat(parts[1], zone))
	return micros, kind == schema.TimestampTz
}

// parseZone reads Z, +HH, +HHMM or +HH:MM.
func parseZone(text []byte) (minutes int64, ok bool) {
	if len(text) == 1 {
		return 0, text[0] == 'Z' || text[0] == 'z'
	}
	if len(text) != 3 && len(text) != 5 && (len(text) != 6 || text[3] != ':') {
		return 0, false
	}
	hours := twoDigits(text[1:])
	if len(text) > 3 {
		minutes = twoDigits(text[len(text)-2:])
	}
	ok = hours|minutes >= 0 && hours <= 23 && minutes <= 59
	minutes += 60 * hours
	if text[0] == '-' {
		return -minutes, ok
	}
	return minutes, ok && text[0] == '+'
}

// twoDigits returns -1 unless text starts with two digits.
func twoDigits(text []byte) int64 {
	tens := text[0] - '0'
	ones := text[1] - '0'
	if tens > 9 || ones > 9 {
		return -1
	}
	return int64(tens*10 + ones)
}

func daysIn(year, month int64) int64 {
	if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return [...]int64{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[month-1]
}

// daysSince1970 counts from March, which puts the leap day at the end of a year.
func daysSince1970(year, month, day int64) int64 {
	if month <= 2 {
		year--
		month += 12
	}
	return 365*year + year/4 - year/100 + year/400 + (153*(month-3)+2)/5 + day - 719_469
}
