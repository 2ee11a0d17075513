//go:build interop

package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
)

// Each benchmark here runs its contestants in turn, ROUNDS times. A ratio is taken within a round.

var landingFormats = []string{"avro", "parquet"}

func BenchmarkBacklog(b *testing.B) {
	l := load(benchJob(b), backlog(b, 2_000_000), 1, 1)
	f := figures{}
	for range number("ROUNDS", 5) {
		idle := idleRate(l)
		f.add("idle", idle)
		rival, ran := bento(l, "")
		if ran {
			f.addRun("Bento", rival)
			f.add("Bento / idle", rival.rate/idle)
		}
		for _, format := range landingFormats {
			d := l.drain("lakemill.write.format=" + format)
			f.addRun(format, d)
			if f.add(format+" / idle", d.rate/idle); ran {
				f.add(format+" / Bento", d.rate/rival.rate)
			}
		}
	}
	fmt.Printf("%d events of %.0f bytes, one a message\n%-22s %8.0f events/s\n", l.count, l.eventBytes, "idle", f.of("idle"))
	if f["Bento rate"] != nil {
		f.printRun("Bento")
	}
	f.printRun("avro")
	f.printRun("parquet")
	f.printRatios("Bento / idle", "avro / idle", "avro / Bento", "parquet / idle", "parquet / Bento")
}

// BenchmarkBaseline lands plain JSON with this build and with the binary that BASELINE names. They take turns to go first.
func BenchmarkBaseline(b *testing.B) {
	own, baseline := binary, os.Getenv("BASELINE")
	if baseline == "" {
		b.Skip("BASELINE names no binary")
	}
	defer func() { binary = own }()
	lines := backlog(b, 1_000_000)
	f := figures{}
	for _, perMessage := range []int{1, 1000} {
		binary = baseline
		l := load(benchJob(b), lines, perMessage, 1)
		rate := fmt.Sprintf("rate / the baseline's, %d a message", perMessage)
		cpu := fmt.Sprintf("CPU / the baseline's, %d a message", perMessage)
		turns := []string{own, baseline}
		for range number("ROUNDS", 9) {
			runs := map[string]drained{}
			for _, binary = range turns {
				runs[binary] = l.drain()
			}
			slices.Reverse(turns)
			f.add(rate, runs[own].rate/runs[baseline].rate)
			f.add(cpu, runs[own].cpuMicros/runs[baseline].cpuMicros)
		}
		f.printRatios(rate, cpu)
	}
}

// BenchmarkBacklogOfAvro lands Avro containers in Parquet. Each container carries its schema, which is most of
// a message of one record, so that backlog has a tenth of the events.
func BenchmarkBacklogOfAvro(b *testing.B) {
	const singleName, packedName = "Avro, 1 a message", "Avro, 1,000 a message"
	events := number("EVENTS", 2_000_000)
	single := loadAvro(b, events/10, 1)
	packed := loadAvro(b, events, 1000)
	f := figures{}
	for range number("ROUNDS", 5) {
		f.addRun(singleName, single.drain())
		f.addRun(packedName, packed.drain())
	}
	fmt.Printf("%d and %d Avro records of 12 fields, to Parquet\n", single.count, packed.count)
	f.printRun(singleName)
	f.printRun(packedName)
}

const avroOrderSchema = `{"type":"record","name":"Order","fields":[
	{"name":"id","type":"long"},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
	{"name":"status","type":{"type":"enum","name":"Status","symbols":["new","paid","sent"]}},
	{"name":"customer","type":{"type":"record","name":"Customer","fields":[
		{"name":"id","type":"long"},{"name":"email","type":"string"},{"name":"country","type":"string"}]}},
	{"name":"quantity","type":"int"},
	{"name":"total","type":"double"},
	{"name":"gift","type":"boolean"},
	{"name":"coupon","type":["null","string"]},
	{"name":"agent","type":"string"},
	{"name":"tags","type":{"type":"array","items":"string"}}]}`

func avroOrder(random *rand.Rand, id int) object {
	const firstMicros = 1_772_323_200_000_000
	customer := random.IntN(50_000)
	var coupon any
	if random.IntN(4) == 0 {
		coupon = goavro.Union("string", fmt.Sprint("SAVE", random.IntN(50)))
	}
	return object{
		"id":       id,
		"at":       firstMicros + int64(id)*1_234_567,
		"status":   []string{"new", "paid", "sent"}[random.IntN(3)],
		"customer": object{"id": customer, "email": fmt.Sprintf("user%d@example.com", customer), "country": "NO"},
		"quantity": 1 + random.IntN(9),
		"total":    float64(random.IntN(100_000)) / 100,
		"gift":     random.IntN(10) == 0,
		"coupon":   coupon,
		"agent":    fmt.Sprintf("shop/%d.%d (Linux; x86_64)", random.IntN(9), random.IntN(20)),
		"tags":     []any{"web", "spring", "repeat"}[:random.IntN(4)],
	}
}

// loadAvro makes a backlog of about that many records, in containers of perMessage.
func loadAvro(b *testing.B, records, perMessage int) *loaded {
	const distinctRecords = 200_000
	codec, err := goavro.NewCodec(avroOrderSchema)
	require.NoError(b, err)
	random := rand.New(rand.NewPCG(1, 1))
	messages := max(1, records/perMessage)
	containers := make([]string, min(messages, distinctRecords/perMessage))
	for i := range containers {
		orders := make([]any, perMessage)
		for k := range orders {
			orders[k] = avroOrder(random, i*perMessage+k)
		}
		var container bytes.Buffer
		writer, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &container, Codec: codec})
		require.NoError(b, err)
		require.NoError(b, writer.Append(orders))
		containers[i] = container.String()
	}
	l := load(benchJob(b), repeated(containers, messages), 1, 1)
	l.count = messages * perMessage
	return l
}

// BenchmarkCounting gives the part of a run that commits waited for the second count of their messages. Reading and
// encoding go on meanwhile, so the count costs at most that much of the rate.
func BenchmarkCounting(b *testing.B) {
	lines := backlog(b, 2_000_000)
	alone := load(benchJob(b), lines, 1, 1)
	// Three of four sequences go to a name that is no table's, as they would to the tables of other writers.
	shared := load(benchJob(b), lines[:1], 1, 1)
	shared.count += len(lines) / 4
	shared.sendEach(func(i int) string {
		if i%4 == 3 {
			return "lakemill.ingest." + shared.tables[0]
		}
		return "lakemill.ingest.NO.TABLE"
	}, lines)
	syscall.Sync()
	f := figures{}
	const aloneName, sharedName = "% of the time, for a table that has all of its stream", "% of the time, for one that has a quarter"
	for range number("ROUNDS", 5) {
		f.add(aloneName, 100*alone.drain().counting)
		f.add(sharedName, 100*shared.drain().counting)
	}
	f.printRatios(aloneName, sharedName)
}

// BenchmarkPacked also lands the events of SPARSE, if that names a file, in as many bytes as the others.
func BenchmarkPacked(b *testing.B) {
	lines := backlog(b, 2_000_000)
	l := load(benchJob(b), lines, 1000, 1)
	duck := newDuckDB(b, lines)
	f := figures{}
	var sparse *loaded
	if path := os.Getenv("SPARSE"); path != "" {
		events := readLines(b, path)
		size := float64(len(strings.Join(events, "\n"))) / float64(len(events))
		sparse = load(benchJob(b), repeated(events, int(float64(l.count)*l.eventBytes/size)), int(1000*l.eventBytes/size), 1)
	}
	for range number("ROUNDS", 5) {
		runs := map[string]drained{}
		for _, format := range landingFormats {
			runs[format] = l.drain("lakemill.write.format=" + format)
			f.addRun(format, runs[format])
			if sparse != nil {
				d := sparse.drain("lakemill.write.format=" + format)
				f.addRun("sparse "+format, d)
				f.add("MB/s, sparse / plain, "+format, d.rate*sparse.eventBytes/runs[format].rate/l.eventBytes)
			}
		}
		f.add("events a CPU second, avro / parquet", runs["parquet"].cpuMicros/runs["avro"].cpuMicros)
		if duck != nil {
			d := duck.convert()
			f.addRun("DuckDB", d)
			f.add("events a CPU second, parquet / DuckDB", d.cpuMicros/runs["parquet"].cpuMicros)
		}
	}
	fmt.Printf("%d events of %.0f bytes, 1,000 a message\n", l.count, l.eventBytes)
	for _, name := range []string{"DuckDB", "avro", "parquet", "sparse avro", "sparse parquet"} {
		if f[name+" rate"] != nil {
			f.printRun(name)
		}
	}
	if duck != nil {
		// Repeated events would show how far each writer looks back, and not how it does on real ones.
		once := benchEvents(b)
		own := load(benchJob(b), once, 1000, 1).drain().storedBytes
		other := newDuckDB(b, once).convert().storedBytes
		fmt.Printf("%6.2f  size, parquet / DuckDB, with no event repeated (%.1f and %.1f bytes)\n", own/other, own, other)
	}
	f.printRatios("events a CPU second, parquet / DuckDB", "events a CPU second, avro / parquet", "MB/s, sparse / plain, avro",
		"MB/s, sparse / plain, parquet")
}

// BenchmarkSpread compares a backlog in one table with the same in TABLES tables, and with a tenth of it.
func BenchmarkSpread(b *testing.B) {
	lines := backlog(b, 3_000_000)
	f := figures{}
	one := load(benchJob(b), lines, 1, 1)
	tenth := load(benchJob(b), lines[:len(lines)/10], 1, 1)
	many := load(benchJob(b), lines, 1, number("TABLES", 100))
	for range number("ROUNDS", 5) {
		small := tenth.drain()
		large := one.drain()
		spread := many.drain()
		f.addRun("a tenth", small)
		f.addRun("one table", large)
		f.addRun("many tables", spread)
		f.add("rate, many tables / one", spread.rate/large.rate)
		f.add("time, all / a tenth", 10*small.rate/large.rate)
		f.add("peak memory, all / a tenth", large.peak/small.peak)
	}
	fmt.Printf("%d events, one a message, to Parquet; many is %d\n", len(lines), len(many.tables))
	for _, name := range []string{"a tenth", "one table", "many tables"} {
		f.printRun(name)
	}
	f.printRatios("rate, many tables / one", "time, all / a tenth", "peak memory, all / a tenth")
}
