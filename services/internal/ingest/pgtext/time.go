package pgtext

import (
	"bytes"
	"math"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

const secondsPerDay = scalar.MicrosPerDay / scalar.MicrosPerSecond

// beforeChrist ends a date or a timestamp before the year 1.
var beforeChrist = []byte(" BC")

// parseDate returns days since 1970.
func parseDate(text []byte) (int64, bool) {
	text, isBC := bytes.CutSuffix(text, beforeChrist)
	days, rest, ok := parseDay(text, isBC)
	return days, ok && len(rest) == 0
}

// parseDay reads the date at the start of a text. PostgreSQL, Go and Iceberg all carry the Gregorian calendar back, but
// PostgreSQL has no year 0.
func parseDay(text []byte, isBC bool) (days int64, rest []byte, ok bool) {
	const mostDigits = 7
	digits := bytes.IndexByte(text, '-')
	if digits < 4 || digits > mostDigits || len(text) < digits+6 || text[digits+3] != '-' {
		return 0, nil, false
	}
	year := number(text[:digits])
	month := number(text[digits+1 : digits+3])
	day := number(text[digits+4 : digits+6])
	if year < 1 || month < 1 || month > 12 || day < 1 {
		return 0, nil, false
	}
	if isBC {
		year = 1 - year
	}
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	days = midnight.Unix() / secondsPerDay
	isReal := day <= 28 || midnight.Day() == day
	return days, text[digits+6:], isReal && days == int64(int32(days))
}

// number reads a few digits. It returns -1 for any other text.
func number(digits []byte) (n int) {
	for _, c := range digits {
		if c-'0' > 9 {
			return -1
		}
		n = 10*n + int(c-'0')
	}
	return n
}

// parseTimestamp returns microseconds since 1970. Those end in the year 294247, a little before PostgreSQL's timestamps do.
func parseTimestamp(text []byte, hasZone bool) (int64, bool) {
	text, isBC := bytes.CutSuffix(text, beforeChrist)
	days, rest, ok := parseDay(text, isBC)
	if !ok || len(rest) == 0 || rest[0] != ' ' {
		return 0, false
	}
	clock, zone := scalar.ParseClock(rest[1:])
	offset, ok := parseZone(zone)
	if clock < 0 || !ok || hasZone != (len(zone) > 0) {
		return 0, false
	}
	seconds := days*secondsPerDay + clock/scalar.MicrosPerSecond - offset
	fraction := clock % scalar.MicrosPerSecond
	fits := seconds <= (math.MaxInt64-fraction)/scalar.MicrosPerSecond && seconds >= math.MinInt64/scalar.MicrosPerSecond
	return seconds*scalar.MicrosPerSecond + fraction, fits
}

// parseZone reads nothing, +HH, +HH:MM or +HH:MM:SS, and returns seconds east of UTC.
func parseZone(text []byte) (seconds int64, ok bool) {
	if len(text) == 0 {
		return 0, true
	}
	if len(text)%3 != 0 || len(text) > 9 || text[0] != '+' && text[0] != '-' {
		return 0, false
	}
	units := [...]int{3600, 60, 1}
	for at := 0; at < len(text); at += 3 {
		n := number(text[at+1 : at+3])
		if n < 0 || at > 0 && text[at] != ':' {
			return 0, false
		}
		seconds += int64(n * units[at/3])
	}
	if text[0] == '-' {
		return -seconds, true
	}
	return seconds, true
}
