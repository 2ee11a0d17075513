package connect

import (
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Temporal is a logical type of dates or times.
type Temporal struct {
	kind schema.Kind
	// Unit is set if values count units of time: since midnight for a time, and else since 1970. The values of the other
	// types are ISO 8601 text, or structs of a year, a month and so on.
	Unit time.Duration
	// zonedClock is set for a time of day with an offset. Iceberg has no such type, so it is text.
	zonedClock bool
}

const day = 24 * time.Hour

// temporals has those of every time.precision.mode.
var temporals = map[string]Temporal{
	"Date":           {kind: schema.Date, Unit: day},
	"Time":           {kind: schema.Time, Unit: time.Millisecond},
	"MicroTime":      {kind: schema.Time, Unit: time.Microsecond},
	"NanoTime":       {kind: schema.Time, Unit: time.Nanosecond},
	"Timestamp":      {kind: schema.Timestamp, Unit: time.Millisecond},
	"MicroTimestamp": {kind: schema.Timestamp, Unit: time.Microsecond},
	"NanoTimestamp":  {kind: schema.Timestamp, Unit: time.Nanosecond},

	"IsoDate":        {kind: schema.Date},
	"IsoTime":        {kind: schema.Time},
	"IsoTimestamp":   {kind: schema.Timestamp},
	"ZonedTimestamp": {kind: schema.TimestampTz},

	"StructuredDate":           {kind: schema.Date},
	"StructuredTime":           {kind: schema.Time},
	"StructuredTimestamp":      {kind: schema.Timestamp},
	"StructuredZonedTimestamp": {kind: schema.TimestampTz},
	"StructuredZonedTime":      {kind: schema.String, zonedClock: true},
}

// FindTemporal takes a ShortName.
func FindTemporal(name string) (Temporal, bool) {
	t, ok := temporals[name]
	return t, ok
}

// Column is the type of the column that holds the values.
func (t Temporal) Column() schema.Type { return schema.Type{Kind: t.kind} }

// Read returns the time that a value stands for. It reports false if the column can hold none, as for infinity.
func (t Temporal) Read(v tape.Value) (at time.Time, ok bool) {
	switch {
	case t.Unit != 0:
		at, ok = t.readCount(v)
	case v.Kind() == tape.Object:
		at, ok = t.readStruct(v)
	default:
		at, ok = t.readText(v.Content())
	}
	return at.Truncate(time.Microsecond), ok && (t.isClock() || scalar.InstantInCalendar(at))
}

func (t Temporal) isClock() bool { return t.kind == schema.Time || t.zonedClock }

// Append adds a result of Read to a tape.
func (t Temporal) Append(to *tape.Tape, at time.Time) tape.Value {
	switch t.kind {
	case schema.Date:
		return to.AppendDate(int32(at.Unix() / int64(day/time.Second)))
	case schema.Time:
		return to.AppendTime(at.Sub(at.Truncate(day)))
	case schema.Timestamp:
		return to.AppendTimestamp(at)
	case schema.TimestampTz:
		return to.AppendTimestampTz(at)
	}
	return to.AppendString(at.Format("15:04:05.999999Z07:00"))
}

func (t Temporal) readCount(v tape.Value) (time.Time, bool) {
	n, ok := WholeNumber(v)
	if t.kind == schema.Date {
		return time.Unix(n*int64(day/time.Second), 0), ok && scalar.DayInCalendar(n)
	}
	if t.kind == schema.Time && (n < 0 || n >= int64(day/t.Unit)) {
		return time.Time{}, false
	}
	perSecond := int64(time.Second / t.Unit)
	return time.Unix(n/perSecond, n%perSecond*int64(t.Unit)), ok
}

// The layouts of ISO 8601 text. Go takes a fraction after the seconds of any. Debezium puts a Z after a value with no zone.
var (
	dateLayouts      = []string{"2006-01-02Z", "2006-01-02"}
	clockLayouts     = []string{"15:04:05Z", "15:04:05", "15:04Z", "15:04"}
	timestampLayouts = []string{"2006-01-02T15:04:05Z", "2006-01-02T15:04:05", "2006-01-02T15:04Z", "2006-01-02T15:04"}
	zonedLayouts     = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z07:00:00"}

	layouts = map[schema.Kind][]string{
		schema.Date: dateLayouts, schema.Time: clockLayouts, schema.Timestamp: timestampLayouts, schema.TimestampTz: zonedLayouts,
	}
)

func (t Temporal) readText(text string) (time.Time, bool) {
	for _, layout := range layouts[t.kind] {
		if at, err := time.Parse(layout, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// readStruct refuses parts that make no date or time, such as MySQL's 0000-00-00.
func (t Temporal) readStruct(v tape.Value) (time.Time, bool) {
	complete := true
	part := func(name string, low, high int64) int {
		n, ok := WholeNumber(v.Get(name))
		complete = complete && ok && n >= low && n <= high
		return int(n)
	}

	zone := time.UTC
	if t.kind == schema.TimestampTz || t.zonedClock {
		const mostSeconds = 18 * 3600
		zone = time.FixedZone("", part("offsetSeconds", -mostSeconds, mostSeconds))
	}
	at := time.Date(1970, time.January, 1, 0, 0, 0, 0, zone)
	if !t.isClock() {
		dayOfMonth := part("day", 1, 31)
		at = time.Date(part("year", 1, 9999), time.Month(part("month", 1, 12)), dayOfMonth, 0, 0, 0, 0, zone)
		complete = complete && at.Day() == dayOfMonth
	}
	if t.kind != schema.Date {
		seconds := 3600*part("hour", 0, 23) + 60*part("minute", 0, 59) + part("second", 0, 59)
		at = at.Add(time.Duration(seconds)*time.Second + time.Duration(part("nanos", 0, 999_999_999)))
	}
	return at, complete
}

// WholeNumber reads a number of any format that has no fraction.
func WholeNumber(v tape.Value) (int64, bool) {
	switch v.Kind() {
	case tape.Long:
		return v.Int(), true
	case tape.Integer:
		return scalar.ParseLong(v.JSON())
	}
	return 0, false
}
