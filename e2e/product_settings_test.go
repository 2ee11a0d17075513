package e2e

// The model test's steps that change how a table is written. None of them may change what it holds.

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/pkg/client"
)

var productPartitions = []string{"", "", "part", "bucket(2,id)", "part,truncate(40,id)"}

// setAll changes settings as they are written, which must be accepted.
func (r *productRun) setAll(settings ...string) {
	r.note("lakemill config set %s", strings.Join(settings, " "))
	r.run(append([]string{"config", "set"}, settings...)...)
}

// set changes settings of one table.
func (r *productRun) set(table *productTable, settings ...string) {
	var own []string
	for _, setting := range settings {
		own = append(own, "table."+table.name+"."+setting)
	}
	r.setAll(own...)
}

func (r *productRun) setOnMismatch(table *productTable, value string) {
	r.set(table, "lakemill.on-mismatch="+value)
	table.onMismatch = append(table.onMismatch, value)
}

// underOpenBatch publishes before a change of settings, and after it.
func (r *productRun) underOpenBatch(change func()) {
	r.publishGood()
	r.letWriterRead()
	change()
	r.publishGood()
}

func (r *productRun) changeShards() {
	table := r.anyTable()
	if table.keyed && !r.oneIn(3) {
		table = r.side
	}
	r.underOpenBatch(func() {
		r.attempt([]string{"config", "set", "table." + table.name + ".lakemill.shards=" + r.oneOf("1", "2", "3")},
			productExcuse{"a keyed table has one writer", table.keyed},
			productExcuse{"one writer that sees every id", r.dropsDuplicatesIn(table)},
			productExcuse{wordsOfSingleWriter, r.singleWriter})
	})
}

func (r *productRun) changePartitions() {
	r.underOpenBatch(func() { r.set(r.anyTable(), "lakemill.partition-by="+r.oneOf(productPartitions...)) })
}

func (r *productRun) changeFormat() {
	setting := r.oneOf(
		"lakemill.write.format=avro", "lakemill.write.format=parquet",
		"write.format.default=avro", "write.format.default=parquet",
		"hoodie.table.type=MERGE_ON_READ", "hoodie.table.type=COPY_ON_WRITE",
	)
	r.underOpenBatch(func() { r.set(r.anyTable(), setting) })
}

func (r *productRun) changeInterval() {
	r.underOpenBatch(func() { r.set(r.anyTable(), "lakemill.commit.interval="+r.oneOf("1h", "20ms")) })
}

func (r *productRun) changeOnMismatch() {
	r.publishBad()
	r.setOnMismatch(r.anyTable(), r.oneOf("rescue", "reject", "reject", "fail"))
	r.publishBad()
}

// failForLackOfKey fails a plain table until mend is called: change events need a record key.
func (r *productRun) failForLackOfKey(table *productTable) (mend func()) {
	r.set(table, "lakemill.source.format=debezium")
	// This flush hands the writer the new setting. With nothing to commit, it may still succeed.
	_ = r.client.Flush(r.ctx(), table.name)
	r.publishOne(table)
	err := r.client.Flush(r.ctx(), table.name)
	require.ErrorIs(r.t, err, client.ErrTableFailed)
	require.ErrorContains(r.t, err, wordsOfNoKey)
	return func() { r.set(table, "lakemill.source.format=json") }
}
