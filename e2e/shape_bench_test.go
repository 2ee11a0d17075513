//go:build interop

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

// The same work for lakemill and for Bento. The filter judges each order and keeps it, so that all runs store as many rows.
var (
	orderTransforms = []string{
		"lakemill.transform.filter=event.status != 'test'",
		"lakemill.transform.set.country=event.customer.country",
	}
	orderMapping = `root = this
root.country = this.customer.country
root = if this.status == "test" { deleted() }`
)

// BenchmarkShaping lands the same orders as plain JSON, as Protobuf, and through a filter and a computed column.
func BenchmarkShaping(b *testing.B) {
	distinct := generated(200_000)
	count := number("EVENTS", 1_000_000)
	single := load(benchJob(b), repeated(distinct, count), 1, 1)
	packed := load(benchJob(b), repeated(distinct, 2*count), 1000, 1)
	binaryOrders := load(benchJob(b), repeated(asProtobuf(b, distinct), count), 1, 1)
	schema, err := filepath.Abs("../testdata/order.proto")
	require.NoError(b, err)
	asOrder := []string{"lakemill.source.format=protobuf", "lakemill.source.schema=" + schema}

	f := figures{}
	for range number("ROUNDS", 5) {
		plain := single.drain()
		f.addRun("JSON", plain)

		protobuf := binaryOrders.drain(asOrder...)
		f.addRun("Protobuf", protobuf)
		f.add("Protobuf / JSON", protobuf.rate/plain.rate)

		shaped := single.drain(orderTransforms...)
		f.addRun("transforms", shaped)
		f.add("transforms / JSON", shaped.rate/plain.rate)
		if rival, ran := bento(single, orderMapping); ran {
			f.addRun("Bento", rival)
			f.add("transforms / Bento", shaped.rate/rival.rate)
		}

		packedPlain := packed.drain()
		packedShaped := packed.drain(orderTransforms...)
		f.addRun("JSON, packed", packedPlain)
		f.addRun("transforms, packed", packedShaped)
		f.add("transforms / JSON, 1,000 a message", packedShaped.rate/packedPlain.rate)
	}
	fmt.Printf("%d orders of %.0f bytes as JSON and %.0f as Protobuf, to Parquet\n", count, single.eventBytes, binaryOrders.eventBytes)
	for _, name := range []string{"JSON", "Protobuf", "transforms", "Bento", "JSON, packed", "transforms, packed"} {
		if f[name+" rate"] != nil {
			f.printRun(name)
		}
	}
	f.printRatios("Protobuf / JSON", "transforms / JSON", "transforms / Bento", "transforms / JSON, 1,000 a message")
}

func asProtobuf(b *testing.B, orders []string) (bodies []string) {
	sources := &protocompile.SourceResolver{ImportPaths: []string{"../testdata"}}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(sources)}
	files, err := compiler.Compile(b.Context(), "order.proto")
	require.NoError(b, err)
	for _, order := range orders {
		message := dynamicpb.NewMessage(files[0].Messages().ByName("Order"))
		require.NoError(b, protojson.Unmarshal([]byte(order), message))
		// Generated code writes the fields in the order of their numbers, and a dynamic message only with this option.
		body, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
		require.NoError(b, err)
		bodies = append(bodies, string(body))
	}
	return bodies
}

// BenchmarkRouting lands the events of SPARSE in one table, and then in a table for each type.
func BenchmarkRouting(b *testing.B) {
	distinct := githubEvents(1000)
	if path := os.Getenv("SPARSE"); path != "" {
		distinct = readLines(b, path)
	}
	types := map[any]bool{}
	for _, event := range parseLines[object](b, strings.Join(distinct, "\n")) {
		types[event["type"]] = true
	}
	l := load(benchJob(b), repeated(distinct, number("EVENTS", 1_000_000)/4), 1, 1)

	f := figures{}
	for range number("ROUNDS", 5) {
		one := l.drain()
		routed := l.drain("table." + l.tables[0] + ".lakemill.route-by='gh.' + event.type")
		f.addRun("one table", one)
		f.addRun("routed", routed)
		f.add("routed / one table", routed.rate/one.rate)
	}
	fmt.Printf("%d events of %.0f bytes and %d types, one a message, to Parquet\n", l.count, l.eventBytes, len(types))
	f.printRun("one table")
	f.printRun("routed")
	f.printRatios("routed / one table")
}
