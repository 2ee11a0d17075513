package bus

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

func TestOnlyMendedServersGetSeveralFilters(t *testing.T) {
	for version, want := range map[string]bool{
		"": false, "unknown": false, "2.10.29": false, "2.11.1": false, "2.11.11": false, "2.12.0": false, "2.12.3": false,
		"2.12.4-RC.1": false, "2.11.12": true, "2.12.4": true, "2.14.0": true, "2.15.3": true, "3.0.0": true,
	} {
		require.Equal(t, want, handlesSeveralFilters(map[string]string{versionKey: version}), version)
	}
}

func TestCoverIsTheNarrowestFilter(t *testing.T) {
	for filters, want := range map[string]string{
		"a.b": "a.b", "a.b a.b": "a.b", "a.b.c a.x.c": "a.*.c", "a.b.t a.b.t.>": "a.b.>", "a.b.> a.b.c.d": "a.b.>",
		"a.x.t a.y.t.0": "a.*.>", "a b.c": ">", "a.* a.>": "a.>",
	} {
		require.Equal(t, want, cover(strings.Fields(filters)), filters)
	}
}

func TestRewrittenFiltersKeepEverySubject(t *testing.T) {
	subjects := []string{"a", "b"}
	for i := 0; strings.Count(subjects[i], ".") < 3; i++ {
		subjects = append(subjects, subjects[i]+".a", subjects[i]+".b")
	}
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() string {
		var tokens []string
		for range random.IntN(3) {
			tokens = append(tokens, []string{"a", "b", "*"}[random.IntN(3)])
		}
		return strings.Join(append(tokens, []string{"a", "b", "*", ">"}[random.IntN(4)]), ".")
	}
	for range 2000 {
		filters := []string{draw(), draw(), draw()}
		apart := disjoint(filters)
		require.NoError(t, subject.CheckFilters(apart), filters)
		for _, name := range subjects {
			wanted := matchesAny(filters, name)
			require.Equal(t, wanted, matchesAny(withoutCovered(filters), name), filters)
			if wanted {
				require.True(t, matchesAny(apart, name), filters)
				require.True(t, subject.Matches(cover(filters), name), filters)
			}
			if a, b := filters[0], filters[1]; subject.Overlap(a, b) {
				require.Equal(t, subject.Matches(a, name) && subject.Matches(b, name), subject.Matches(intersection(a, b), name), filters)
			}
		}
	}
}
