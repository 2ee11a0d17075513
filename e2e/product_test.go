package e2e

// The runner of the model test, which takes the built binary through seeded steps and holds its tables against a
// plain model. docs/testing.md describes it.

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
)

func TestTheProductEqualsItsModel(t *testing.T) {
	if other := os.Getenv("LAKEMILL_BINARY"); other != "" {
		binary = other
	}
	t.Parallel()
	seeds := productSeeds(t)
	outcomes := &productOutcomes{counts: map[string]int{}}
	t.Cleanup(func() { t.Log(outcomes) })
	if os.Getenv("SOAK") != "" {
		soakProduct(t, seeds[0], outcomes)
		return
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			runProduct(t, seed, outcomes)
		})
	}
}

// productSeeds are those in SEED, separated by commas. Without it a soak starts at a new one.
func productSeeds(t *testing.T) []uint64 {
	chosen := os.Getenv("SEED")
	if chosen == "" && os.Getenv("SOAK") != "" {
		return []uint64{uint64(time.Now().Unix())}
	}
	if chosen == "" {
		return usualProductSeeds(t)
	}
	var seeds []uint64
	for text := range strings.SplitSeq(chosen, ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		require.NoError(t, err, "SEED takes whole numbers, separated by commas")
		seeds = append(seeds, seed)
	}
	return seeds
}

// soakProduct runs one seed after another until SOAK has passed. A run mostly waits, so several go side by side.
func soakProduct(t *testing.T, first uint64, outcomes *productOutcomes) {
	const sideBySide = 3
	length, err := time.ParseDuration(os.Getenv("SOAK"))
	require.NoError(t, err, "SOAK takes a duration such as 30m")
	end := time.Now().Add(length)
	var begun atomic.Uint64
	var workers sync.WaitGroup
	for range sideBySide {
		workers.Go(func() {
			for time.Now().Before(end) {
				seed := first + begun.Add(1) - 1
				t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runProduct(t, seed, outcomes) })
			}
		})
	}
	workers.Wait()
	t.Logf("ran %d seeds, from %d on", begun.Load(), first)
}

// productOutcomes counts what came of the steps of all runs. It shows a step that never has its effect.
type productOutcomes struct {
	mu     sync.Mutex
	counts map[string]int
}

func (o *productOutcomes) add(outcome string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.counts[outcome]++
}

func (o *productOutcomes) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := []string{"what came of the steps:"}
	for _, outcome := range slices.Sorted(maps.Keys(o.counts)) {
		lines = append(lines, fmt.Sprintf("%6d  %s", o.counts[outcome], outcome))
	}
	return strings.Join(lines, "\n")
}

// The tables of a run. The main one has the plan's kind, and the side one is always plain.
const (
	productMain = "shop.main"
	productSide = "shop.side"
)

// ingestCap is the most messages that the ingest stream keeps of one subject. At half of it purging begins at once.
const ingestCap = 100

// productRun is one seed on its own bus, store and `lakemill up`. Between two steps lakemill is up, the store works, and
// messages may be waiting.
type productRun struct {
	*job
	productPlan
	// productDice belongs to the step in hand.
	productDice

	lakemill *process
	store    *gate
	bucket   lakeBucket

	main, side *productTable
	tables     []*productTable
	source     productSource
	// hub stands for its table in steps. It has no model but the counts of the events that it has been sent.
	hub                    *productTable
	hubRouted, hubFiltered int
	mirror                 mirrorModel
	postgres               postgresModel
	// texts has each event's by its id. unparsable has those that are not JSON, by their subject and sequence.
	texts      map[string]string
	unparsable map[string][]string
	// lastID is that of the newest event or engine row.
	lastID int64
	// crowdRows counts the events that each table of the crowd has been sent.
	crowdRows int

	// followers has the copies of each table, by its name.
	followers map[string]*productFollowers

	// journal has each step that has begun, and what it did.
	journal  []string
	outcomes *productOutcomes
}

func runProduct(t *testing.T, seed uint64, outcomes *productOutcomes) {
	r := &productRun{productPlan: drawProductPlan(seed), outcomes: outcomes}
	// The first cleanup runs last, so the report follows the processes' logs.
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.report())
		}
	})
	r.job = newJob(t)
	// The length of the commit queue, and the size up to which a batch is compressed, follow the number of cores.
	r.env = append(r.env, "GOMAXPROCS=2", "LAKEMILL_HASH_KEY="+hashKey)
	r.bucket = lakeBucket{s3mem.New()}
	r.store = r.gateTo(gofakes3.New(r.bucket.backend).Server())
	r.main = newProductTable(productMain)
	r.main.keyed = r.keyed()
	r.main.ordered = r.ordered
	r.side = newProductTable(productSide)
	r.hub = newProductTable(productHub)
	r.texts = map[string]string{}
	r.unparsable = map[string][]string{}
	r.tables = []*productTable{r.main, r.side}

	first := productStep{name: "start", do: (*productRun).begin}
	last := productStep{name: "the last check", do: (*productRun).finish}
	for i, step := range slices.Concat([]productStep{first}, r.steps, []productStep{last}) {
		r.productDice = newProductDice(seed, i+1)
		r.journal = append(r.journal, fmt.Sprintf("%2d. %s", i, step.name))
		step.do(r)
		r.followEagerly()
	}
}

func (r *productRun) report() string {
	return fmt.Sprintf("seed %d: a %s table, fed by %s\n\nsettings:\n    %s\n\nsteps, up to the one that failed:\n%s\n\nto replay it:\n    %s",
		r.seed, r.kind, r.feed, strings.Join(r.settings, "\n    "), strings.Join(r.journal, "\n"),
		fmt.Sprintf("SEED=%d go test ./e2e -count=1 -run TheProductEqualsItsModel", r.seed))
}

// note adds a line to the report of a failing seed.
func (r *productRun) note(format string, args ...any) {
	r.journal = append(r.journal, "      "+fmt.Sprintf(format, args...))
}

// outcome notes something that need not happen each time, and counts it.
func (r *productRun) outcome(what string) {
	r.note("%s", what)
	r.outcomes.add(what)
}

// begin starts lakemill for the first time.
func (r *productRun) begin() {
	if r.readsStream() {
		r.beginWithSource()
	} else {
		r.startLakemill(r.config(r.settings...))
	}
	r.setOnMismatch(r.main, r.oneOf("rescue", "rescue", "reject", "fail"))
	r.publishGood()
}

func (r *productRun) startLakemill(flags ...string) {
	r.note("lakemill starts")
	r.lakemill = r.start("up", append(flags, "--memory=128MiB", fmt.Sprint("--ingest-max-per-subject=", ingestCap))...)
}

func (r *productRun) gateway() api { return api{t: r.t, url: r.lakemill.httpURL()} }

// anyTable is mostly the main one.
func (r *productRun) anyTable() *productTable {
	if r.oneIn(5) {
		return r.side
	}
	return r.main
}

// awhile gives background work some time to do something, and reports whether it did. No check rests on it.
func (r *productRun) awhile(limit time.Duration, done func() bool) bool {
	for end := time.Now().Add(limit); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}
