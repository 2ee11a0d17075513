package rowbuild

import "github.com/lakemill/lakemill/services/internal/iceberg/schema"

const (
	microsPerSecond = 1_000_000
	microsPerDay    = 86_400 * microsPerSecond
)

// inCalendar reports whether a time is in the years 1 to 9999, which every engine can show.
func inCalendar(micros int64) bool {
	const firstDay, lastDay = -719_162, 2_932_896
	return micros >= firstDay*microsPerDay && micros < (lastDay+1)*microsPerDay
}

// parseTimestamp reads an ISO 8601 date, or a date and time with or without a zone. It returns days
// for a Date, microseconds for the others, and the kind String for anything else.
func parseTimestamp(text []byte) (int64, schema.Kind) {
	if len(text) < 10 || text[4] != '-' || text[7] != '-' {
		return 0, schema.String
	}
	century, year, month, day := twoDigits(text), twoDigits(text[2:]), twoDigits(text[5:]), twoDigits(text[8:])
	if century|year|month|day < 0 {
		return 0, schema.String
	}
	if year += 100 * century; year < 1 || month < 1 || month > 12 || day < 1 || day > daysIn(year, month) {
		return 0, schema.String
	}
	days := daysSince1970(year, month, day)
	if len(text) == 10 {
		return days, schema.Date
	}
	if text[10] != 'T' && text[10] != 't' && text[10] != ' ' {
		return 0, schema.String
	}
	clock, zone := parseClock(text[11:])
	if clock < 0 {
		return 0, schema.String
	}
	micros := days*microsPerDay + clock
	if len(zone) == 0 {
		return micros, schema.Timestamp
	}
	minutes, ok := parseZone(zone)
	if micros -= minutes * 60 * microsPerSecond; !ok || !inCalendar(micros) {
		return 0, schema.String
	}
	return micros, schema.TimestampTz
}

// parseClock reads HH:MM:SS with any fraction, cut to microseconds. The time is -1 if there is none.
func parseClock(text []byte) (micros int64, rest []byte) {
	if len(text) < 8 || text[2] != ':' || text[5] != ':' {
		return -1, nil
	}
	hour, minute, second := twoDigits(text), twoDigits(text[3:]), twoDigits(text[6:])
	if hour|minute|second < 0 || hour > 23 || minute > 59 || second > 59 {
		return -1, nil
	}
	micros, rest = ((hour*60+minute)*60+second)*microsPerSecond, text[8:]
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
	if minutes += 60 * hours; text[0] == '-' {
		return -minutes, ok
	}
	return minutes, ok && text[0] == '+'
}

// twoDigits returns -1 unless text starts with two digits.
func twoDigits(text []byte) int64 {
	tens, ones := text[0]-'0', text[1]-'0'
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
		year, month = year-1, month+12
	}
	return 365*year + year/4 - year/100 + year/400 + (153*(month-3)+2)/5 + day - 719_469
}
