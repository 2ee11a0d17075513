package json

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

func TestATimeOfAKnownFormAgreesWithTheParser(t *testing.T) {
	r, taken := rand.New(rand.NewPCG(1, 2)), 0
	const rounds = 100_000
	for range rounds {
		day, zone := []string{"2026-03-01T", "1969-12-31 ", "0001-01-01T", "9999-12-31T"}[r.IntN(4)],
			[]string{"Z", "", "+05:30", "-0100"}[r.IntN(4)]
		form := timeForm{day: nowhere}
		micros, kind := scalar.ParseTimestamp([]byte(day + "12:00:00.5" + zone))
		form.learn([]byte(`"`+day+"12:00:00.5"+zone+`"`), micros)

		text := []byte(fmt.Sprintf("%s%02d:%02d:%02d%s%s", day, r.IntN(25), r.IntN(61), r.IntN(61),
			fmt.Sprintf(".%011d", r.Int64N(1e11))[:r.IntN(13)], zone))
		if r.IntN(3) == 0 {
			text[r.IntN(len(text))] = "/0:.Z \xb0"[r.IntN(7)]
		}
		var w window
		copy(w[:], `"`+string(text)+`"`)
		if got, end := form.scan(&w, 0); end >= 0 {
			want, found := scalar.ParseTimestamp(text)
			taken++
			if found != kind || found == schema.String || int64(got) != want || end != len(text)+2 {
				t.Fatalf("%q gives %d", text, got)
			}
		}
	}
	require.Greater(t, taken, rounds/5)
}
