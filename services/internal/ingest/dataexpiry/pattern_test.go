package dataexpiry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPatternReadsItsTimes(t *testing.T) {
	for _, c := range []struct{ pattern, text, want string }{
		{"yyyy-MM-dd", "2024-02-29", "2024-02-29T00:00:00Z"},
		{"uuuuMMddHH", "2024022913", "2024-02-29T13:00:00Z"},
		{"d MMM yy", "7 Dec 24", "2024-12-07T00:00:00Z"},
		{"yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "2024-01-01T00:30:05.250+01:30", "2023-12-31T23:00:05.25Z"},
		{"yyyy-MM-dd HH:mmX", "2024-01-01 00:30Z", "2024-01-01T00:30:00Z"},
		{"M/d/yyyy H:mm Z", "1/2/2024 3:04 -0500", "2024-01-02T08:04:00Z"},
		{"'day 01, o''clock' yyyy.MM.dd''", "day 01, o'clock 2024.03.04'", "2024-03-04T00:00:00Z"},
		{"yyyy.MM.dd", "2024x03x04", ""},
		{"yyyy-MM-dd", "2023-02-29", ""},
		{"yyyy-MM-dd", "2023-13-01", ""},
		{"yyyy-MM-dd", "2023-1-01", ""},
		{"yyyy-MM-dd", "2023-01-01 ", ""},
		{"yyyy-MM-dd HH:mm:ss", "2023-01-01 10:10:61", ""},
	} {
		pattern, err := ParsePattern(c.pattern)
		require.NoError(t, err, c.pattern)
		at, fits := pattern.Parse([]byte(c.text))
		require.Equal(t, c.want != "", fits, c.text)
		if fits {
			require.Equal(t, c.want, at.Format(time.RFC3339Nano))
		}
	}
}

func TestASlipInAPatternIsRefused(t *testing.T) {
	for pattern, words := range map[string]string{
		"YYYY-MM-dd":       "does not read YYYY",
		"yyyy-MM-DD":       "does not read DD",
		"yyyy-mm-dd":       "a month (MM)",
		"yyyy-MM":          "a day (dd)",
		"yyyy-MM-dd HH:MM": "M twice",
		"yyyy-MM-ddTHH":    "single quotes",
		"yyyy-MM-dd'T":     "not closed",
		"yyyy-MM-dd[ HH]":  "does not read [",
	} {
		_, err := ParsePattern(pattern)
		require.ErrorContains(t, err, words, pattern)
	}
}
