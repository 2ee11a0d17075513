package compaction

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
)

func TestWhichFragmentsMerge(t *testing.T) {
	afterAnHour := Occasion{SinceMinor: time.Hour}
	eachRewritten := func(i int, c *Candidate) { c.Rewrite = strconv.Itoa(i) }
	updated := func(_ int, c *Candidate) { c.Deleted = 1 }
	for name, c := range map[string]struct {
		files    string
		occasion Occasion
		edit     func(int, *Candidate)
		// want is how many files are chosen, which must be the last ones.
		want int
	}{
		"a large one does not count":          {"parquet:5000000 11*parquet:50000", Occasion{}, nil, 0},
		"a large one stays":                   {"parquet:5000000 12*parquet:50000", Occasion{}, nil, 12},
		"batches of many sizes":               {"parquet:900000 5*parquet:100000 6*parquet:20000", Occasion{}, nil, 12},
		"merged ones of many sizes":           {"parquet:900000 5*parquet:100000 6*parquet:20000", Occasion{}, eachRewritten, 0},
		"merged ones of like size":            {"6*parquet:900000 6*parquet:500000", Occasion{}, eachRewritten, 12},
		"tiny ones of any size":               {"parquet:16000 11*parquet:400", Occasion{}, eachRewritten, 12},
		"all of them when asked":              {"parquet:5000000 2*parquet:50000", Occasion{Asked: true}, nil, 3},
		"after the interval, the small first": {"parquet:5000000 2*parquet:50000", afterAnHour, nil, 2},
		"after the interval, any two":         {"parquet:5000000 parquet:50000", afterAnHour, nil, 2},
		"but no large one that is updated":    {"parquet:5000000 parquet:50000", afterAnHour, updated, 0},
		"never only what one rewrite made":    {"12*parquet:50000", afterAnHour, func(_ int, c *Candidate) { c.Rewrite = "r" }, 0},
	} {
		files := candidates(c.files)
		want := []int{}
		for i := range files {
			if c.edit != nil {
				c.edit(i, &files[i])
			}
			if i >= len(files)-c.want {
				want = append(want, i)
			}
		}
		require.Equal(t, want, chosen(Choose(files, settingstest.Resolve(t, "").Table, c.occasion)), name)
	}
}

// simulation is one partition whose files are only sizes. A file takes a fixed overhead and some bytes for each row,
// about as a Parquet file of DNS events does.
type simulation struct {
	settings            *settings.Table
	files               []Candidate
	sinceMinor          time.Duration
	ingested, rewritten int64
	merges, mostFiles   int
}

func simulatedFile(rows int64, rewrite string) Candidate {
	return Candidate{Format: datafile.Parquet, Rows: rows, Bytes: 5000 + 30*rows, Rewrite: rewrite}
}

// commit adds a file some time after the last one, and carries out a plan.
func (s *simulation) commit(rows int64, after time.Duration) {
	added := simulatedFile(rows, "")
	s.files = append(s.files, added)
	s.ingested += added.Bytes
	s.mostFiles = max(s.mostFiles, len(s.files))
	s.sinceMinor += after

	var mergedRows int64
	for _, choice := range slices.Backward(Choose(s.files, s.settings, Occasion{SinceMinor: s.sinceMinor})) {
		mergedRows += s.files[choice.Index].Rows
		s.files = slices.Delete(s.files, choice.Index, choice.Index+1)
	}
	if mergedRows == 0 {
		return
	}
	s.merges++
	s.sinceMinor = 0
	merged := simulatedFile(mergedRows, strconv.Itoa(s.merges))
	s.files = append(s.files, merged)
	s.rewritten += merged.Bytes
}

func TestSmallCommitsAreRewrittenAFewTimes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, rows := range map[string]func() int64{
		"even":   func() int64 { return 200 },
		"uneven": func() int64 { return 1 + random.Int64N(400) },
	} {
		s := simulation{settings: settingstest.Resolve(t, "").Table}
		limits := map[int]float64{600: 2.5, 6000: 4}
		for commits := 1; commits <= 6000; commits++ {
			s.commit(rows(), 10*time.Second)
			if limit, checked := limits[commits]; checked {
				require.LessOrEqual(t, float64(s.rewritten)/float64(s.ingested), limit, "%s, after %d commits", name, commits)
			}
		}
		require.LessOrEqual(t, s.mostFiles, 32, name)
		require.LessOrEqual(t, s.merges, 6000/10, "%s: a merge is a commit, and must take many files", name)
	}
}

func TestMergesByTheIntervalSpareLargeFragments(t *testing.T) {
	s := simulation{settings: settingstest.Resolve(t, "").Table}
	for range 600 {
		s.commit(200, 15*time.Minute)
	}
	require.Equal(t, 150, s.merges, "one an hour")
	require.LessOrEqual(t, float64(s.rewritten)/float64(s.ingested), 4.0)
	require.LessOrEqual(t, s.mostFiles, 12)
}

func TestATrickleOfUpdatesLeavesALargeFileInPlace(t *testing.T) {
	for _, words := range []string{"self-optimizing.minor.trigger.file-count=4", "self-optimizing.minor.trigger.interval=0"} {
		r := newRig(t)
		ids := make([]int64, 20_000)
		for i := range ids {
			ids[i] = int64(i) * int64(i)
		}
		large := r.Append(ids...)
		for update := range 9 {
			// The first key is updated each time, so its deletes reach the merged files too.
			keys := []int64{ids[0], ids[1+1000*update]}
			r.Delete(keys...)
			r.Append(keys...)
			require.NoError(t, r.compact(words, nil))

			files := r.Files()
			require.Equal(t, large, files[0].FilePath(), words)
			deleteFiles := slices.DeleteFunc(files, catalog.File.IsData)
			require.LessOrEqual(t, len(deleteFiles), 4, words)
		}
		require.Equal(t, ids, r.IDs(), words)
	}
}
