package settings_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

func TestARetentionTimeIsSpelledAsInAmoro(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"90d": 90 * day, "1Day": day, "36500d": 36500 * day, "12hours": 12 * time.Hour, "5min": 5 * time.Minute, "86400000": day,
	} {
		require.Equal(t, want, settingstest.Resolve(t, "data-expire.retention-time="+text).DataExpiry.Retention, text)
	}
}

func TestUnsoundDataExpiryIsRefused(t *testing.T) {
	const complete = "data-expire.enabled=true data-expire.field=ts data-expire.retention-time=1d "
	for words, refusal := range map[string]string{
		"data-expire.enabled=true data-expire.field=ts":          "it needs data-expire.field and data-expire.retention-time",
		"data-expire.enabled=true data-expire.retention-time=1d": "it needs data-expire.field",
		"data-expire.retention-time=90":                          "counts milliseconds",
		"data-expire.retention-time=3m":                          "such as 90d",
		"data-expire.retention-time=0d":                          "such as 90d",
		"data-expire.retention-time=999999d":                     "at most",
		"data-expire.level=table":                                "partition, file or row",
		"data-expire.datetime-string-pattern=yyyy-mm-dd":         "a month (MM)",
		"data-expire.datetime-number-fromat=TIMESTAMP_S":         "did you mean data-expire.datetime-number-format",
		complete + "gc.enabled=false":                            "gc.enabled=false",
	} {
		var written []settings.Entry
		for word := range strings.FieldsSeq(words) {
			key, value, _ := strings.Cut(word, "=")
			written = append(written, settings.Entry{Key: key, Value: value, Source: "test"})
		}
		entries, _, err := settings.Normalize(written)
		if err == nil {
			_, err = settings.Check(entries)
		}
		require.ErrorContains(t, err, refusal, words)
	}
}
