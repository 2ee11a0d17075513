package e2e

// The plan of a model test run: its settings and its steps, drawn from the seed alone.

import (
	"math/rand/v2"
	"testing"
)

// productStep is one kind of step. docs/testing.md says how to add one.
type productStep struct {
	name string
	// weight is how often the step is drawn, against the others.
	weight int
	// fits says which runs can have the step. With nil all can.
	fits func(productShape) bool
	do   func(*productRun)
}

var productSteps = []productStep{
	{"publish good events", 8, nil, (*productRun).publishGood},
	{"publish bad events", 5, nil, (*productRun).publishBad},
	{"publish a widening event", 3, nil, (*productRun).publishWidening},
	{"widen on two shards at once", 2, productShape.canShard, (*productRun).widenOnTwoShards},
	{"flush and check", 3, nil, (*productRun).settleAll},

	{"publish through the hub", 4, nil, (*productRun).publishThroughHub},
	{"publish unwanted events", 3, productShape.hasTransforms, (*productRun).publishUnwanted},
	{"lift the requirement, and replay", 2, productShape.hasTransforms, (*productRun).replayForbidden},
	{"publish late duplicates", 3, productShape.dropsDuplicates, (*productRun).publishDuplicates},
	{"SIGKILL while routing", 3, nil, (*productRun).killWhileRouting},

	{"change the mirrored bucket", 4, nil, (*productRun).changeBucket},
	{"rename a field of the mirror", 2, nil, (*productRun).renameMirroredField},
	{"change the table in PostgreSQL", 4, nil, (*productRun).changePostgres},
	{"SIGKILL during a load from PostgreSQL", 2, nil, (*productRun).killWhileLoading},

	{"change the subjects", 6, productShape.readsSubjects, (*productRun).changeSource},
	{"change the routes", 6, productShape.readsRoutes, (*productRun).changeSource},
	{"change the source and change it back", 2, productShape.readsStream, (*productRun).changeSourceAndBack},
	{"change the start", 3, productShape.readsStream, (*productRun).changeStart},
	{"trim what was read", 2, productShape.readsStream, (*productRun).trimRead},
	{"trim what was not read", 2, productShape.readsStream, (*productRun).trimUnread},
	{"fail for lack of a key, and mend that", 2, nil, (*productRun).failAndMend},

	{"crowd the memory", 1, nil, (*productRun).crowdMemory},
	{"crowd the commit queue", 1, nil, (*productRun).crowdQueue},

	{"change the shards", 2, nil, (*productRun).changeShards},
	{"change the partitions", 2, nil, (*productRun).changePartitions},
	{"change a format", 2, nil, (*productRun).changeFormat},
	{"change the commit interval", 1, nil, (*productRun).changeInterval},
	{"change on-mismatch", 2, nil, (*productRun).changeOnMismatch},

	{"an engine inserts", 2, nil, (*productRun).engineInserts},
	{"an engine retries an insert after a widening", 1, nil, (*productRun).engineInsertsLate},
	{"an engine deletes", 2, nil, (*productRun).engineDeletes},
	{"an engine adds a column", 2, nil, (*productRun).engineAddsColumn},
	{"an engine sets a sort order", 1, nil, (*productRun).engineSorts},
	{"an engine rolls back", 3, nil, (*productRun).engineRollsBack},

	{"optimize", 2, nil, (*productRun).optimize},
	{"update during a rewrite", 4, productShape.keyed, (*productRun).updateDuringRewrite},
	{"convert all Avro, and read the view", 2, nil, (*productRun).convertForView},
	{"retype", 2, nil, (*productRun).retype},
	{"replay the rejects", 2, nil, (*productRun).replay},
	{"rewind", 3, nil, (*productRun).rewind},
	{"rewind with a filter", 3, productShape.hasTransforms, (*productRun).rewindWithFilter},
	{"a rewind is refused", 2, nil, (*productRun).rewindIsRefused},
	{"SIGKILL during a rewind", 3, nil, (*productRun).killDuringRewind},
	{"clean", 2, nil, (*productRun).clean},
	{"purge the ingest stream", 1, nil, (*productRun).purge},

	{"erase", 2, nil, (*productRun).erase},
	{"SIGKILL while erasing", 2, nil, (*productRun).killWhileErasing},

	{"pause, and resume", 3, nil, (*productRun).pauseAndResume},
	{"publish --once, and again", 3, nil, (*productRun).backfillAgain},
	{"relocate, and back", 2, nil, (*productRun).relocateAndBack},

	{"delete rows", 3, nil, (*productRun).deleteRows},
	{"SIGKILL during a delete", 2, nil, (*productRun).killDuringDelete},
	{"expire rows", 2, nil, (*productRun).expireRows},
	{"SIGKILL during data expiry", 2, nil, (*productRun).killDuringExpiry},

	{"SIGKILL", 1, nil, (*productRun).killNow},
	{"SIGKILL during a commit", 2, nil, (*productRun).killDuringCommit},
	{"SIGTERM", 2, nil, (*productRun).terminate},
	{"SIGTERM during a slow commit", 1, nil, (*productRun).terminateDuringCommit},
	{"lose the streams' tails", 2, nil, (*productRun).loseTail},
	{"a store fault", 3, nil, (*productRun).faultStore},
}

// The kinds of main table, and what feeds it beside the ingest stream.
const (
	kindPlain       = "plain"
	kindCopyOnWrite = "keyed copy-on-write"
	kindMergeOnRead = "keyed merge-on-read"

	feedIngest   = "only the ingest stream"
	feedSubjects = "subjects of a user's stream"
	feedRoutes   = "routes"
)

// productShape is what stays the same through a run.
type productShape struct {
	kind string
	feed string
	// ordered gives a keyed table an ordering field.
	ordered bool
	// byPosition starts a keyed merge-on-read table with position deletes.
	byPosition bool
	// singleWriter leaves the concurrency mode at its default, under which engines and shards may be refused.
	singleWriter bool
	// transforms gives both tables a filter, a requirement and a computed column. masks also hashes and drops a field.
	transforms, masks bool
	// dedupes has the side table drop duplicates.
	dedupes bool
}

func (s productShape) keyed() bool           { return s.kind != kindPlain }
func (s productShape) hasTransforms() bool   { return s.transforms }
func (s productShape) dropsDuplicates() bool { return s.dedupes }
func (s productShape) canShard() bool        { return !s.keyed() && !s.singleWriter }
func (s productShape) readsStream() bool     { return s.feed != feedIngest }
func (s productShape) readsSubjects() bool   { return s.feed == feedSubjects }
func (s productShape) readsRoutes() bool     { return s.feed == feedRoutes }

type productPlan struct {
	seed uint64
	productShape
	// settings are those of the whole job at its start.
	settings []string
	steps    []productStep
}

// productDice draws what a plan or a step needs.
type productDice struct{ *rand.Rand }

// newProductDice gives each part of a run its own numbers, so that what one step draws does not shift the next.
func newProductDice(seed uint64, part int) productDice {
	return productDice{rand.New(rand.NewPCG(seed, uint64(part)))}
}

func (d productDice) oneIn(n int) bool { return d.IntN(n) == 0 }

// between includes both ends.
func (d productDice) between(least, most int) int { return least + d.IntN(most-least+1) }

func (d productDice) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

// drawProductPlan gives nine seeds in a row each pair of a kind and a feed.
func drawProductPlan(seed uint64) productPlan {
	dice := newProductDice(seed, 0)
	plan := productPlan{seed: seed}
	plan.kind = []string{kindPlain, kindCopyOnWrite, kindMergeOnRead}[seed%3]
	plan.feed = []string{feedIngest, feedSubjects, feedRoutes}[seed/3%3]
	plan.ordered = plan.keyed() && !dice.oneIn(3)
	plan.byPosition = plan.kind == kindMergeOnRead && seed%2 == 0
	plan.singleWriter = dice.oneIn(8)
	plan.transforms = !dice.oneIn(3)
	plan.masks = plan.transforms && !dice.oneIn(3)
	plan.dedupes = dice.oneIn(2)
	plan.settings = append(drawProductSettings(dice, plan.productShape), transformSettings(plan.productShape)...)
	plan.steps = drawProductSteps(dice, plan.productShape)
	return plan
}

func drawProductSettings(dice productDice, shape productShape) []string {
	settings := []string{
		"lakemill.column.qty=long",
		// With an hour, a batch stays open until something ends it.
		"lakemill.commit.interval=" + dice.oneOf("1h", "1h", "20ms"),
		"lakemill.ingest.keep=" + dice.oneOf("0", "1h"),
		"lakemill.partition-by=" + dice.oneOf(productPartitions...),
		"lakemill.snapshot.max-count=" + dice.oneOf("200", "200", "6"),
		"self-optimizing.enabled=" + dice.oneOf("true", "false"),
		"self-optimizing.min-plan-interval=50",
		"self-optimizing.minor.trigger.file-count=" + dice.oneOf("3", "12"),
		"self-optimizing.major.trigger.duplicate-ratio=" + dice.oneOf("0.1", "1"),
		"self-optimizing.fragment-ratio=" + dice.oneOf("8", "8", "1000000000"),
	}
	if !shape.singleWriter {
		settings = append(settings, optimistic)
		settings = append(settings, "hoodie.write.lock.provider="+dice.oneOf("nats", "InProcessLockProvider", "NoopLockProvider"))
	}
	const own = "table." + productMain + "."
	if shape.keyed() {
		settings = append(settings, own+recordKey+"key")
	}
	if shape.ordered {
		settings = append(settings, own+ordering+"rev")
	}
	if shape.kind == kindMergeOnRead || !shape.keyed() && dice.oneIn(2) {
		settings = append(settings, own+mergeOnRead)
	}
	if shape.byPosition {
		settings = append(settings, own+landParquet)
	}
	return settings
}

// drawProductSteps first scales each weight for this run. Some steps then come often and meet each other, which even
// weights would make rare.
func drawProductSteps(dice productDice, shape productShape) []productStep {
	var urn []productStep
	for _, step := range productSteps {
		if step.fits != nil && !step.fits(shape) {
			continue
		}
		scale := []int{1, 1, 1, 5}[dice.IntN(4)]
		for range step.weight * scale {
			urn = append(urn, step)
		}
	}
	steps := make([]productStep, dice.between(15, 25))
	for i := range steps {
		steps[i] = urn[dice.IntN(len(urn))]
	}
	return steps
}

// usualProductSeeds run in `make test`. They are the first nine in a row that draw every step between them, and so have each
// kind of table with each feed too.
func usualProductSeeds(t *testing.T) []uint64 {
	const count, lastFirst = 9, 10_000
	for first := uint64(1); first <= lastFirst; first++ {
		var seeds []uint64
		drawn := map[string]bool{}
		for seed := first; seed < first+count; seed++ {
			seeds = append(seeds, seed)
			for _, step := range drawProductPlan(seed).steps {
				drawn[step.name] = true
			}
		}
		if len(drawn) == len(productSteps) {
			return seeds
		}
	}
	t.Fatal("no nine seeds in a row draw every step; raise the weight of the rarest")
	return nil
}
