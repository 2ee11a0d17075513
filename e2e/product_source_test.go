package e2e

// The model test's steps on a stream of the user's: subjects, routes, the start, and trimming.

import (
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

const productStream = "ORDERS"

// productSubjects are all that the stream gets. Under routes each goes to its table, with its region as a column.
// Otherwise all are for the main table.
var productSubjects = []struct{ subject, table, region string }{
	{"orders.eu.main", productMain, "eu"},
	{"orders.us.main", productMain, "us"},
	{"orders.eu.Main", productMain, "eu"},
	{"orders.eu.side", productSide, "eu"},
	{"returns.main", productMain, ""},
	{"returns.side", productSide, ""},
	{"legacy.us", productMain, "us"},
}

// productFilters are the values for lakemill.source.subjects. Some are wider than others, and some overlap in part.
var productFilters = [][]string{
	{"orders.eu.main"},
	{"orders.eu.main", "returns.main"},
	{"orders.eu.*"},
	{"orders.*.main", "legacy.us"},
	{"orders.>"},
	{"orders.>", "returns.*"},
	{">"},
}

// productRoutes has each route by the subjects that it takes.
var productRoutes = map[string]string{
	"orders.*.*": "orders.{region}.{type} -> shop.{type}",
	"returns.*":  "returns.{type} -> shop.{type}",
	"legacy.*":   "legacy.{region} -> shop.main",
	unusedFilter: "archive.{type} -> shop.{type}",
}

// unusedFilter matches no message.
const unusedFilter = "archive.*"

// productSource is the user's stream, and the settings for it.
type productSource struct {
	// messages are those that it holds, oldest first.
	messages []*productMessage
	// filters are those of lakemill.source.subjects, or keys of productRoutes.
	filters []string
	// start is the value of lakemill.source.start.
	start string
	// trimmed is set once it has dropped any message.
	trimmed bool
	// inForce are the filters that lakemill has now, and former all that it ever had.
	inForce, former []string
}

// putInForce records that lakemill has the filters. It reports whether they take up a former one that was left off,
// which may be one that no step publishes on.
func (s *productSource) putInForce() (resumes bool) {
	for _, former := range s.former {
		wasOn := slices.ContainsFunc(s.inForce, func(filter string) bool { return coversFilter(filter, former) })
		isOn := slices.ContainsFunc(s.filters, func(filter string) bool { return server.SubjectsCollide(filter, former) })
		resumes = resumes || isOn && !wasOn && !slices.Equal(s.inForce, s.filters)
	}
	s.inForce = slices.Clone(s.filters)
	s.former = append(s.former, s.filters...)
	return resumes
}

func coversFilter(outer, inner string) bool {
	return server.SubjectMatchesFilter(inner, outer) && (strings.HasSuffix(outer, ">") || !strings.HasSuffix(inner, ">"))
}

func (s *productSource) matches(subject string) bool {
	return slices.ContainsFunc(s.filters, func(filter string) bool { return server.SubjectsCollide(filter, subject) })
}

func (s *productSource) forget(gone func(*productMessage) bool) {
	s.messages = slices.DeleteFunc(s.messages, gone)
}

func (r *productRun) sourceTargets() []productTarget {
	var targets []productTarget
	for _, each := range productSubjects {
		target := productTarget{table: r.main, subject: each.subject}
		if r.readsRoutes() {
			target.region = each.region
		}
		if r.readsRoutes() && each.table == productSide {
			target.table = r.side
		}
		targets = append(targets, target)
	}
	return targets
}

// anySourceTarget prefers a subject that is read.
func (r *productRun) anySourceTarget() productTarget {
	targets := r.sourceTargets()
	matched := slices.DeleteFunc(r.sourceTargets(), func(target productTarget) bool { return !r.source.matches(target.subject) })
	if len(matched) > 0 && r.oneIn(2) {
		targets = matched
	}
	return targets[r.IntN(len(targets))]
}

func (r *productRun) publishToSource() {
	for range r.between(2, 5) {
		r.publishTo(r.anySourceTarget(), 1)
	}
}

func (r *productRun) drawFilters() []string {
	if r.readsSubjects() {
		return productFilters[r.IntN(len(productFilters))]
	}
	routes := []string{"orders.*.*", "returns.*", "legacy.*"}
	r.Shuffle(len(routes), func(i, j int) { routes[i], routes[j] = routes[j], routes[i] })
	return routes[:r.between(1, len(routes))]
}

// drawStart gives a time as the moment just before one of the stream's messages.
func (r *productRun) drawStart() string {
	messages := r.source.messages
	if len(messages) > 0 && r.oneIn(3) {
		return messages[r.IntN(len(messages))].sentAt.UTC().Format(time.RFC3339Nano)
	}
	return r.oneOf("all", "new")
}

func (r *productRun) sourceSettings() []string {
	if r.readsSubjects() {
		const own = "table." + productMain + ".lakemill.source."
		return []string{own + "stream=" + productStream, own + "start=" + r.source.start, own + "subjects=" + strings.Join(r.source.filters, ",")}
	}
	var routes []string
	for _, filter := range r.source.filters {
		routes = append(routes, productRoutes[filter])
	}
	const common = "lakemill.source."
	return []string{common + "stream=" + productStream, common + "start=" + r.source.start, common + "route=" + strings.Join(routes, ",")}
}

// sourceChanged tells the model of the source's settings, once lakemill has them.
func (r *productRun) sourceChanged() {
	var start time.Time
	switch r.source.start {
	case "all":
	case "new":
		start = time.Now()
	default:
		var err error
		start, err = time.Parse(time.RFC3339Nano, r.source.start)
		require.NoError(r.t, err)
	}
	resumes := r.source.putInForce()
	for _, target := range r.sourceTargets() {
		table := target.table
		on := r.source.matches(target.subject)
		wasOn, started := table.reading[target.subject]
		// A subject that comes back goes on from where it was, and the stream may have been trimmed beyond that.
		if (resumes || on && started && !wasOn) && r.source.trimmed {
			table.mayHaveGap = true
		}
		table.read(target.subject, on, start)
		table.passed = 0
		table.filtersChangedAt = time.Now()
	}
}

func (r *productRun) applySource() {
	r.setAll(r.sourceSettings()...)
	r.sourceChanged()
}

func (r *productRun) createStream() {
	r.note("the stream %s is made", productStream)
	config := jetstream.StreamConfig{Name: productStream, Subjects: []string{"orders.>", "returns.>", "legacy.>"}}
	_, err := r.js.CreateStream(r.ctx(), config)
	require.NoError(r.t, err)
}

// beginWithSource starts lakemill on a stream that has a history, or that is made only after the setting.
func (r *productRun) beginWithSource() {
	late := r.oneIn(4)
	if !late {
		r.createStream()
		r.publishToSource()
	}
	if !late && r.oneIn(4) {
		r.trimThrough(r.source.messages[0].sequence)
		// No table has begun to read, so none has missed anything.
		r.main.mayHaveGap = false
		r.side.mayHaveGap = false
	}
	r.source.filters = r.drawFilters()
	r.source.start = r.drawStart()
	if r.oneIn(2) {
		r.settings = append(r.settings, r.sourceSettings()...)
		r.startLakemill(r.config(r.settings...))
		r.sourceChanged()
	} else {
		r.startLakemill(r.config(r.settings...))
		r.applySource()
	}
	if late {
		r.createStream()
	}
	if r.oneIn(4) {
		r.trimUnread()
	}
}

// removesSubjects reports whether other filters would leave out a subject that is read now.
func (r *productRun) removesSubjects(filters []string) bool {
	next := productSource{filters: filters}
	return slices.ContainsFunc(r.sourceTargets(), func(target productTarget) bool {
		return r.source.matches(target.subject) && !next.matches(target.subject)
	})
}

// changeSource gives the table other subjects, or the job other routes, mostly with another start.
func (r *productRun) changeSource() {
	filters := r.drawFilters()
	// Most draws would remove a subject, and only an addition meets an open batch.
	for redraws := r.IntN(4); redraws > 0 && r.removesSubjects(filters); redraws-- {
		filters = r.drawFilters()
	}
	// A message that waits while its subject is removed may land or not. So none waits then, and none is sent until
	// the writer has the change. changeSourceAndBack has that race.
	if r.removesSubjects(filters) {
		r.settleAll()
		defer r.settleAll()
	} else {
		r.publishToSource()
		r.letWriterRead()
	}
	r.source.filters = filters
	r.source.start = r.oneOf(r.source.start, "new", r.drawStart())
	r.applySource()
}

// changeSourceAndBack takes subjects or routes away under an open batch, and gives them back.
func (r *productRun) changeSourceAndBack() {
	all := r.source.filters
	r.publishToSource()
	r.letWriterRead()
	r.source.filters = []string{unusedFilter}
	if len(all) > 1 && r.oneIn(2) {
		r.source.filters = all[:1]
	}
	r.applySource()
	r.publishToSource()
	r.askForCommit(r.main)
	r.source.filters = all
	r.applySource()
}

// changeStart must move no subject that has been read.
func (r *productRun) changeStart() {
	r.publishToSource()
	r.source.start = r.drawStart()
	r.applySource()
}

// trimThrough drops the head of the stream, as its limits would.
func (r *productRun) trimThrough(sequence uint64) {
	r.note("%s is trimmed through #%d", productStream, sequence)
	stream, err := r.js.Stream(r.ctx(), productStream)
	require.NoError(r.t, err)
	require.NoError(r.t, stream.Purge(r.ctx(), jetstream.WithPurgeSequence(sequence+1)))
	for _, message := range r.source.messages {
		message.trimmed = message.sequence <= sequence
	}
	r.source.forget(func(m *productMessage) bool { return m.trimmed })
	r.source.trimmed = true
	for _, target := range r.sourceTargets() {
		if sequence > target.table.passed {
			target.table.mayHaveGap = true
		}
	}
}

// trimRead drops messages up to the last that the main table has taken, which must not fail it.
func (r *productRun) trimRead() {
	r.publishToSource()
	r.settleAll()
	if r.main.passed == 0 {
		return
	}
	r.trimThrough(r.main.passed)
	if r.oneIn(2) {
		r.terminate()
	}
}

// trimUnread drops messages while lakemill is stopped. A table that was owed any must fail, or the check misses them.
func (r *productRun) trimUnread() {
	r.settleAll()
	r.stopLakemill()
	r.publishAndTrim()
	r.startLakemill()
}

func (r *productRun) publishAndTrim() {
	r.publishToSource()
	last := r.source.messages[len(r.source.messages)-1]
	r.trimThrough(last.sequence - uint64(r.IntN(2)))
	r.publishToSource()
}

// failAndMend publishes to tables that have failed. Meanwhile the source may get a wider filter, or be trimmed.
func (r *productRun) failAndMend() {
	for _, table := range r.tables {
		r.withRows(table)
	}
	var mends []func()
	for _, table := range r.tables {
		if !table.keyed && !r.dropsDuplicatesIn(table) {
			mends = append(mends, r.failForLackOfKey(table))
		}
	}
	if r.readsSubjects() && r.oneIn(2) {
		r.source.filters = []string{">"}
		r.source.start = r.drawStart()
		r.applySource()
	}
	r.publishGood()
	// A table that goes on could read some of the messages before they are trimmed, and the model would not know which.
	if r.readsStream() && len(mends) == len(r.tables) && r.oneIn(2) {
		r.publishAndTrim()
	}
	for _, mend := range mends {
		mend()
	}
}
