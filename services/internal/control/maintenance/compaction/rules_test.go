package compaction

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
)

// candidates reads words such as 12*avro:1000.
func candidates(words string) (files []Candidate) {
	for word := range strings.FieldsSeq(words) {
		times, rest, many := strings.Cut(word, "*")
		if !many {
			times, rest = "1", word
		}
		format, size, _ := strings.Cut(rest, ":")
		count, _ := strconv.Atoi(times)
		bytes, _ := strconv.ParseInt(size, 10, 64)
		for range count {
			files = append(files, Candidate{Format: datafile.Format(format), Bytes: bytes, Rows: 100})
		}
	}
	return files
}

func chosen(choices []Choice) []int {
	indexes := []int{}
	for _, choice := range choices {
		indexes = append(indexes, choice.Index)
	}
	return indexes
}

func TestOptimizerCases(t *testing.T) {
	for _, c := range settingstest.Cases(t, "optimizer.tsv") {
		s, files, want := settingstest.Resolve(t, c[0]).Table, candidates(c[1]), []int{}
		for i, file := range files {
			if strings.HasPrefix(c[2], "all") || c[2] == "every Avro file" && file.Format == datafile.Avro {
				want = append(want, i)
			}
		}
		require.Equal(t, want, chosen(Choose(files, s, Occasion{})), c)
		require.Equal(t, strings.HasSuffix(c[2], "stay Avro"), len(want) > 0 && s.TargetFormat == datafile.Avro, c)
	}
}

func TestTriggers(t *testing.T) {
	const (
		full       = "self-optimizing.full.trigger.interval=1000 "
		fullOfSome = full + "self-optimizing.full.rewrite-all-files=false"
		noInterval = "self-optimizing.minor.trigger.interval=-1"
		mixed      = "parquet:134217728 avro:134217728 parquet:1000"
	)
	for name, c := range map[string]struct {
		settings, files string
		occasion        Occasion
		edit            func(*Candidate)
		want            []int
	}{
		"two fragments after an hour":    {"", "2*parquet:1000 parquet:134217728", Occasion{SinceMinor: time.Hour}, nil, []int{0, 1}},
		"one fragment never":             {"", "parquet:1000", Occasion{SinceMinor: time.Hour, Asked: true}, nil, []int{}},
		"no interval":                    {noInterval, "2*parquet:1000", Occasion{SinceMinor: time.Hour}, nil, []int{}},
		"another fragment ratio":         {"self-optimizing.fragment-ratio=200000", "12*parquet:1000", Occasion{}, nil, []int{}},
		"another size ratio":             {"self-optimizing.min-target-size-ratio=0.25", "6*parquet:40000000", Occasion{}, nil, []int{}},
		"what one rewrite made":          {"", "6*parquet:40000000", Occasion{}, func(c *Candidate) { c.Rewrite = "r" }, []int{}},
		"a tenth deleted":                {"", "parquet:134217728", Occasion{}, func(c *Candidate) { c.Deleted = 10 }, []int{}},
		"more deleted":                   {"", "parquet:134217728", Occasion{}, func(c *Candidate) { c.Deleted = 11 }, []int{0}},
		"any deleted, when asked":        {"", "parquet:134217728", Occasion{Asked: true}, func(c *Candidate) { c.Deleted = 1 }, []int{0}},
		"asked with compaction off":      {"hoodie.table.services.enabled=false", mixed, Occasion{Asked: true}, nil, []int{1}},
		"asked for all":                  {"", mixed, Occasion{Asked: true, Full: true}, nil, []int{0, 1, 2}},
		"periodic full":                  {full, mixed, Occasion{SinceFull: time.Second}, nil, []int{0, 1, 2}},
		"periodic full, too early":       {full, mixed, Occasion{}, nil, []int{}},
		"periodic full, nothing new":     {full, mixed, Occasion{SinceFull: time.Second, Untouched: true}, nil, []int{}},
		"periodic full of what needs it": {fullOfSome, mixed, Occasion{SinceFull: time.Second}, nil, []int{1}},
	} {
		files := candidates(c.files)
		for i := 0; c.edit != nil && i < len(files); i++ {
			c.edit(&files[i])
		}
		require.Equal(t, c.want, chosen(Choose(files, settingstest.Resolve(t, c.settings).Table, c.occasion)), name)
	}
}

func TestTotalsNeverHideAPlan(t *testing.T) {
	ruledOut := 0
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		const words = "self-optimizing.target-size=100 self-optimizing.minor.trigger.file-count=4 self-optimizing.rewrite-all-avro="
		s := settingstest.Resolve(t, words+strconv.FormatBool(r.IntN(2) == 0)).Table
		occasion := Occasion{SinceMinor: time.Duration(r.IntN(2)) * time.Hour}
		p := &partitionstats.Partition{Smallest: math.MaxInt64, NextSmallest: math.MaxInt64}
		var files []Candidate
		for range 1 + r.IntN(5) {
			f := Candidate{Format: datafile.Parquet, Bytes: 1 + r.Int64N(120)>>r.IntN(4)}
			if r.IntN(6) == 0 {
				f.Format = datafile.Avro
				p.AvroFiles++
			}
			files = append(files, f)
			p.Files++
			p.Bytes += f.Bytes
			p.NextSmallest = min(p.NextSmallest, max(p.Smallest, f.Bytes))
			p.Smallest = min(p.Smallest, f.Bytes)
		}
		if !mayBeDue(p, s, occasion) {
			require.Empty(t, Choose(files, s, occasion), "seed %d", seed)
			ruledOut++
		}
	}
	require.Positive(t, ruledOut)
}
