package rowtape

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

func TestATimestampGetsAZoneOnlyIfUTCIsAssumed(t *testing.T) {
	field := &schema.Field{Type: schema.Type{Kind: schema.Timestamp}}
	value := row.AppendWord(nil, 1_000_000)
	for assumesUTC, want := range map[bool]tape.Kind{false: tape.Timestamp, true: tape.TimestampTz} {
		appender := Appender{Tape: &tape.Tape{}, AssumesUTC: assumesUTC}
		assert.Equal(t, len(value), appender.Append(field, value, 0))
		assert.Equal(t, want, appender.Tape.Value(0).Kind())
	}
}
