package scalar

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestAnInstantIsReadAsOtherProgramsPrintIt(t *testing.T) {
	want := time.Date(2026, time.May, 6, 7, 0, 0, 0, time.UTC).UnixMicro()
	for _, text := range []string{
		"2026-05-06 07:00:00 UTC", "2026-05-06 07:00:00.000 GMT", "2026-05-06 09:00:00 +0200 CEST m=+0.001",
		"2026-05-06 04:00:00 -0300 -03", "2026-05-06T07:00Z[UTC]", "2026-05-06T09:00+02:00[Europe/Oslo]",
	} {
		micros, ok := ParseSpelledInstant([]byte(text))
		assert.True(t, ok, text)
		assert.Equal(t, want, micros, text)
	}
	for _, text := range []string{
		"2026-05-06 07:00:00 CST", "2026-05-06T07:00:00[Europe/Oslo]", "2026-05-06 07:00:00", "2026-02-30 07:00:00 UTC",
		"2026-05-06 07:00:00 UTC+2", "2026-05-06 07:00:00 +05 30",
	} {
		_, ok := ParseSpelledInstant([]byte(text))
		assert.False(t, ok, text)
	}
}

func TestAClockWithNoSecondsHasNoFraction(t *testing.T) {
	for _, text := range []string{"2026-05-06T08:00.5", "2026-05-06T08:00:", "2026-05-06T24:00", "2026-05-06T08:0", "2026-05-06T08-00"} {
		_, kind := ParseTimestamp([]byte(text))
		assert.Equal(t, schema.String, kind, text)
	}
}
