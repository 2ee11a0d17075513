package jsonfmt

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAValueIsPrintedSoThatItReadsBackAsItsType(t *testing.T) {
	for want, got := range map[string][]byte{
		`3.0`:                        Float(nil, 3, 64),
		`0.1`:                        Float(nil, float64(float32(0.1)), 32),
		`"-Infinity"`:                Float(nil, math.Inf(-1), 64),
		`-0.01`:                      Decimal(nil, []byte{0xff}, 2),
		`1200`:                       Decimal(nil, []byte{12}, -2),
		`"00:00:01.5"`:               Time(nil, 1500, 1e3),
		`86400000`:                   Time(nil, 86_400_000, 1e3),
		`"1969-12-31T23:59:59.999Z"`: Timestamp(nil, Instant(-1, 1e3), true),
		"\"\\\"\\n\\u0001\xff\"":     String(nil, "\"\n\x01\xff"),
	} {
		require.Equal(t, want, string(got))
	}
}
