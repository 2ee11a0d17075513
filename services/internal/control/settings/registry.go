package settings

import (
	"sync"
)

// The keys that code names.
const (
	keyTableType      = "hoodie.table.type"
	keyTargetFormat   = "write.format.default"
	keyLandingFormat  = "lakemill.write.format"
	keySourceStream   = "lakemill.source.stream"
	keySourceSubjects = "lakemill.source.subjects"
	keySourceStart    = "lakemill.source.start"
	keySourceColumns  = "lakemill.source.columns"
	keyIngestKeep     = "lakemill.ingest.keep"
	keyRoute          = "lakemill.source.route"
	keyShards         = "lakemill.shards"
	keyPartitionBy    = "lakemill.partition-by"
	keyPartitionPath  = "hoodie.datasource.write.partitionpath.field"
	keyGenerator      = "hoodie.datasource.write.keygenerator.class"
	keyTimeType       = "hoodie.keygen.timebased.timestamp.type"
	keyTimeUnit       = "hoodie.keygen.timebased.timestamp.scalar.time.unit"
	keyTimeFormat     = "hoodie.keygen.timebased.output.dateformat"
	keyMode           = "hoodie.write.concurrency.mode"
	keyLockProvider   = "hoodie.write.lock.provider"
	keyFailedWrites   = "hoodie.cleaner.policy.failed.writes"
	keyRewriteAllAvro = "self-optimizing.rewrite-all-avro"
	keySortColumns    = "hoodie.clustering.plan.strategy.sort.columns"
	keyKeepCount      = "snapshot.keep.min-count"
	keyMaxSnapshots   = "lakemill.snapshot.max-count"
	keyRecordKey      = "hoodie.datasource.write.recordkey.field"
	keyOrdering       = "hoodie.datasource.write.precombine.field"
	keyIndexType      = "hoodie.index.type"
	keyOperation      = "hoodie.datasource.write.operation"
	keyMergeMode      = "hoodie.write.record.merge.mode"
	keyPayload        = "hoodie.datasource.write.payload.class"
	keyTables         = "hoodie.streamer.ingestion.tablesToBeIngested"
)

// Section is a group of keys.
type Section struct {
	Title string
	Keys  []*Key
}

// Registry is every key. Validation, explanations and the reference page all come from it.
var Registry = sync.OnceValue(func() []Section {
	return []Section{
		{"Writing", writingKeys()},
		{"Formats", formatKeys()},
		{"Transforms and routing", transformKeys()},
		{"Keyed tables", keyedKeys()},
		{"Concurrency", concurrencyKeys()},
		{"Maintenance", maintenanceKeys()},
		{"Data expiry", dataExpiryKeys()},
		{"Failure policy", failureKeys()},
		{"Hooks", hookKeys()},
		{"Hudi's partitions and tables", hudiKeysSection()},
		{"Hudi's other keys that change the rows", hudiRowKeys()},
	}
})
