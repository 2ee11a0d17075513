package rowbuild

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestShortDoublesAgreeWithStrconv(t *testing.T) {
	r, taken := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 300_000
	for i := range rounds {
		text := strconv.FormatUint(r.Uint64()>>r.IntN(65), 10) + "." + strings.Repeat("0", r.IntN(12)) + strconv.FormatUint(r.Uint64()>>r.IntN(65), 10)
		switch i % 3 {
		case 1:
			text = strconv.FormatFloat(r.Float64()*math.Pow10(r.IntN(20)-8), 'f', -1, 64)
		case 2:
			// Halfway between two doubles, or just beside that.
			text = fmt.Sprintf("%d.%04d", 1<<49+r.Int64N(1<<48), (2*r.IntN(8)+1)*625+r.IntN(3)-1)
		}
		text = "-"[:r.IntN(2)] + text
		want, _ := strconv.ParseFloat(text, 64)
		if got, end := scanShort([]byte(text), 0); end >= 0 {
			if taken++; got != math.Float64bits(want) || end != len(text) {
				t.Fatalf("%s gives %v", text, math.Float64frombits(got))
			}
		}
	}
	require.Greater(t, taken, rounds*2/3)
}

func TestATimeOfAKnownFormAgreesWithTheParser(t *testing.T) {
	r, taken := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 100_000
	for range rounds {
		day, zone := []string{"2026-03-01T", "1969-12-31 ", "0001-01-01T", "9999-12-31T"}[r.IntN(4)], []string{"Z", "", "+05:30", "-0100"}[r.IntN(4)]
		form := timeForm{day: nowhere}
		micros, kind := parseTimestamp([]byte(day + "12:00:00.5" + zone))
		form.learn([]byte(`"`+day+"12:00:00.5"+zone+`"`), micros)

		text := []byte(fmt.Sprintf("%s%02d:%02d:%02d%s%s", day, r.IntN(25), r.IntN(61), r.IntN(61), fmt.Sprintf(".%011d", r.Int64N(1e11))[:r.IntN(13)], zone))
		if r.IntN(3) == 0 {
			text[r.IntN(len(text))] = "/0:.Z \xb0"[r.IntN(7)]
		}
		var w window
		copy(w[:], `"`+string(text)+`"`)
		if got, end := form.scan(&w, 0); end >= 0 {
			want, found := parseTimestamp(text)
			if taken++; found != kind || found == schema.String || int64(got) != want || end != len(text)+2 {
				t.Fatalf("%q gives %d", text, got)
			}
		}
	}
	require.Greater(t, taken, rounds/5)
}
