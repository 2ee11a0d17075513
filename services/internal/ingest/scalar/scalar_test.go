package scalar

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestShortDoublesAgreeWithStrconv(t *testing.T) {
	r, taken := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 300_000
	for i := range rounds {
		text := strconv.FormatUint(r.Uint64()>>r.IntN(65), 10) + "." + strings.Repeat("0", r.IntN(12)) +
			strconv.FormatUint(r.Uint64()>>r.IntN(65), 10)
		switch i % 3 {
		case 1:
			text = strconv.FormatFloat(r.Float64()*math.Pow10(r.IntN(20)-8), 'f', -1, 64)
		case 2:
			// Halfway between two doubles, or just beside that.
			text = fmt.Sprintf("%d.%04d", 1<<49+r.Int64N(1<<48), (2*r.IntN(8)+1)*625+r.IntN(3)-1)
		}
		text = "-"[:r.IntN(2)] + text
		want, _ := strconv.ParseFloat(text, 64)
		if got, end := ScanDouble([]byte(text), 0); end >= 0 {
			taken++
			if got != math.Float64bits(want) || end != len(text) {
				t.Fatalf("%s gives %v", text, math.Float64frombits(got))
			}
		}
	}
	require.Greater(t, taken, rounds*2/3)
}

func TestEveryDayAgreesWithPackageTime(t *testing.T) {
	for day := time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC); day.Year() <= 9999; day = day.AddDate(0, 0, 29) {
		micros, kind := ParseTimestamp([]byte(day.Format(time.RFC3339)))
		require.True(t, kind == schema.TimestampTz && micros == day.UnixMicro(), day)
	}
}
