package settings

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/dataexpiry"
)

// The keys of data expiry are Apache Amoro's.
const (
	dataExpiryPrefix   = "data-expire."
	keyExpireEnabled   = dataExpiryPrefix + "enabled"
	keyExpireField     = dataExpiryPrefix + "field"
	keyExpireRetention = dataExpiryPrefix + "retention-time"
)

func dataExpiryKeys() []*Key {
	asWritten := func(text string) (string, string, error) { return text, text, nil }
	return []*Key{
		{
			Name: keyExpireEnabled, Default: "false",
			Doc:  "[Deletes the rows](retention.md) that are older than the retention time. It needs the next two keys.",
			kind: boolean(func(t *Table) *bool { return &t.DataExpiry.Enabled }),
		},
		{
			Name: keyExpireField, Doc: "The column with a row's time: a timestamp, date, long or string. A row where it is null stays.",
			kind: typed("a column", func(t *Table) *string { return &t.DataExpiry.Field }, asWritten),
		},
		{
			Name: keyExpireRetention, Doc: "How long rows stay.",
			kind: typed("a whole number with d, h, min, s or ms, such as 90d",
				func(t *Table) *time.Duration { return &t.DataExpiry.Retention }, parseRetention),
		},
		{
			Name: dataExpiryPrefix + "level", Default: string(dataexpiry.Partition),
			Doc: "Expired rows go once their partition has no newer value, once their file has none, or at once.",
			kind: oneOf(func(t *Table) *dataexpiry.Level { return &t.DataExpiry.Level },
				string(dataexpiry.Partition), string(dataexpiry.File), string(dataexpiry.Row)),
		},
		{
			Name: dataExpiryPrefix + "base-on-rule", Default: "LAST_COMMIT_TIME",
			Doc:  "The retention time counts back from the last commit that is not maintenance, or from now.",
			kind: either(func(t *Table) *bool { return &t.DataExpiry.FromNow }, "LAST_COMMIT_TIME", "CURRENT_TIME"),
		},
		{
			Name: dataExpiryPrefix + "datetime-string-pattern", Default: "yyyy-MM-dd",
			Doc: "How a string column spells its time, in [Java's letters](retention.md#text-and-numbers).",
			kind: typed("a pattern such as yyyy-MM-dd HH:mm:ss",
				func(t *Table) **dataexpiry.Pattern { return &t.DataExpiry.Pattern }, parseDatePattern),
		},
		{
			Name: dataExpiryPrefix + "datetime-number-format", Default: "TIMESTAMP_MS",
			Doc:  "Whether a long column counts milliseconds or seconds since 1970.",
			kind: either(func(t *Table) *bool { return &t.DataExpiry.Seconds }, "TIMESTAMP_MS", "TIMESTAMP_S"),
		},
	}
}

// IsDataExpiryKey reports whether a name begins as the keys of data expiry do.
func IsDataExpiryKey(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), dataExpiryPrefix)
}

func parseDatePattern(text string) (*dataexpiry.Pattern, string, error) {
	pattern, err := dataexpiry.ParsePattern(text)
	return pattern, text, err
}

var retentionSyntax = regexp.MustCompile(`^(\d+)(\D*)$`)

// retentionUnits are Amoro's. They have no "m", which could be meant as months.
var retentionUnits = map[time.Duration]*regexp.Regexp{
	24 * time.Hour:   regexp.MustCompile(`^(d|days?)$`),
	time.Hour:        regexp.MustCompile(`^(h|hours?)$`),
	time.Minute:      regexp.MustCompile(`^(min|minutes?)$`),
	time.Second:      regexp.MustCompile(`^(s|secs?|seconds?)$`),
	time.Millisecond: regexp.MustCompile(`^(|ms|millis?|milliseconds?)$`),
	time.Microsecond: regexp.MustCompile(`^(µs|micros?|microseconds?)$`),
	time.Nanosecond:  regexp.MustCompile(`^(ns|nanos?|nanoseconds?)$`),
}

// parseRetention gives 0 for no text.
func parseRetention(text string) (time.Duration, string, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if text == "" {
		return 0, "", nil
	}
	parts := retentionSyntax.FindStringSubmatch(text)
	if parts == nil {
		return 0, "", errNotAllowed
	}
	n, err := strconv.ParseInt(parts[1], 10, 64)
	for unit, names := range retentionUnits {
		if err != nil || !names.MatchString(parts[2]) {
			continue
		}
		// To cut a longer time short would delete rows early.
		const most = 100_000 * 24 * time.Hour
		if n > int64(most/unit) {
			return 0, "", errors.New("it can be 100000d at most")
		}
		retention := time.Duration(n) * unit
		if parts[2] == "" && retention < time.Minute {
			return 0, "", errors.New("a number with no unit counts milliseconds")
		}
		return retention, text, allowedIf(retention >= time.Millisecond)
	}
	return 0, "", errNotAllowed
}

func (t *Table) checkDataExpiry() error {
	switch expiry := t.DataExpiry; {
	case !expiry.Enabled:
		return nil
	case expiry.Field == "" || expiry.Retention == 0:
		return &conflict{keyExpireEnabled, "it needs " + keyExpireField + " and " + keyExpireRetention}
	case t.Bucket != "":
		return &conflict{keyExpireEnabled, "a mirror would get its rows back from the bucket " + t.Bucket + "; give that a TTL"}
	case !t.Maintenance.GC:
		return &conflict{keyExpireEnabled, "no data expires under gc.enabled=false; remove one of the two"}
	}
	return nil
}
