package rowbuild

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// appendAnyTyped appends a value of any kind and magnitude.
func appendAnyTyped(r *rand.Rand, t *tape.Tape) {
	n := int64(r.Uint64()) >> r.IntN(64)
	content := make([]byte, r.IntN(19))
	for i := range content {
		content[i] = byte(r.Uint32())
	}
	double := []float64{math.Float64frombits(r.Uint64()), float64(n) / 8, math.Copysign(0, -1), math.Inf(1), -math.NaN()}[r.IntN(5)]
	at := time.Unix(n>>8, r.Int64N(1e9))
	appends := []func(){
		func() { t.AppendLong(n) },
		func() { t.AppendFloat(float32(double)) },
		func() { t.AppendDouble(double) },
		func() { t.AppendString([]string{"a\n\"", "12", "2026-03-01", "true", "AAE="}[r.IntN(5)]) },
		func() { t.AppendDecimal(content, r.IntN(4)) },
		func() { t.AppendQuotedDecimal(content, r.IntN(5)-1) },
		func() { t.AppendDate(int32(n)) },
		func() { t.AppendTime(time.Duration(r.Int64N(int64(24 * time.Hour)))) },
		func() { t.AppendTimestamp(at) },
		func() { t.AppendTimestampTz(at) },
		func() { t.AppendBytes(content) },
		func() { t.AppendUUID([16]byte{3: byte(n)}) },
	}
	appends[r.IntN(len(appends))]()
}

func TestATypedValueLandsAsItsJSONDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, pin := range []string{
		"", "boolean", "int", "long", "float", "double", "decimal(9,2)", "decimal(38,0)", "date", "time", "timestamp", "timestamptz",
		"epoch-ms", "string", "json", "binary", "fixed[2]", "uuid",
	} {
		var options Options
		if pin != "" {
			parsed, err := schema.ParsePin(pin)
			require.NoError(t, err)
			options.Pins = map[string]schema.Pin{"v": parsed}
		}
		for range 100 {
			typed := newTable(t, options)
			printed := newTable(t, options)
			for range 20 {
				var onTape tape.Tape
				event := onTape.Open(tape.Object)
				onTape.AppendString("v")
				appendAnyTyped(r, &onTape)
				onTape.Close(event)
				require.LessOrEqual(t, len(event.JSON()), onTape.MaxJSONSize())
				typed.add(event)
				printed.send(string(event.JSON()))
			}
			require.Equal(t, printed.commit().rows, typed.commit().rows, pin)
			require.Equal(t, printed.types(), typed.types(), pin)
			require.Equal(t, slices.Collect(printed.batch.Rows.All()), slices.Collect(typed.batch.Rows.All()), pin)
		}
	}
}
