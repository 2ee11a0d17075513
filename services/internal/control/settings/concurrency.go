package settings

import (
	"slices"
	"strings"
	"time"
)

// LockKind is who queues a table's commits.
type LockKind int

// The kinds of lock.
const (
	NoLock LockKind = iota
	ProcessLock
	BusLock
)

const (
	optimistic        = "optimistic_concurrency_control"
	nonBlocking       = "non_blocking_concurrency_control"
	inProcessProvider = "org.apache.hudi.client.transaction.lock.InProcessLockProvider"
)

// className is a Java class's name without its package.
func className(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

func parseLock(text string) (LockKind, string, error) {
	standIns := []string{
		"FileSystemBasedLockProvider", "StorageBasedLockProvider", "ZookeeperBasedLockProvider",
		"ZookeeperBasedImplicitBasePathLockProvider",
		"HiveMetastoreBasedLockProvider", "DynamoDBBasedLockProvider", "DynamoDBBasedImplicitPartitionKeyLockProvider",
	}
	name := className(text)
	switch {
	case text == "", strings.EqualFold(name, "NoopLockProvider"):
		return NoLock, text, nil
	case strings.EqualFold(name, "InProcessLockProvider"):
		return ProcessLock, text, nil
	case strings.EqualFold(text, "nats"):
		return BusLock, "nats", nil
	default:
		return BusLock, text, allowedIf(slices.ContainsFunc(standIns, func(known string) bool { return strings.EqualFold(name, known) }))
	}
}

func concurrencyKeys() []*Key {
	return []*Key{{
		Name: "hoodie.metadata.enable", Default: "true",
		Doc: "Maintenance keeps totals per partition, as Iceberg partition statistics, so that planning and `describe` need not read " +
			"every manifest.",
		kind: boolean(func(t *Table) *bool { return &t.Metadata }),
	}, {
		Name: keyMode, Default: "single_writer",
		Doc: "`single_writer`: one replica writes the table at a time, and only maintenance commits beside it. " +
			"`optimistic_concurrency_control`: writers commit side by side and retry. Hudi's non-blocking mode is taken as that.",
		kind: either(func(t *Table) *bool { return &t.Optimistic }, "single_writer", optimistic, nonBlocking),
	}, {
		Name: keyLockProvider,
		Doc: "What queues a table's commits: `InProcessLockProvider` a mutex, `nats` a lease on the bus, `NoopLockProvider` nobody. " +
			"The lease stands in for Hudi's other providers.",
		kind: typed("nats, or Hudi's InProcess, Noop, FileSystemBased, StorageBased, "+
			"ZookeeperBased, HiveMetastoreBased or DynamoDBBased LockProvider class",
			func(t *Table) *LockKind { return &t.Lock }, parseLock),
	}, {
		Name: keyFailedWrites, Aliases: []string{"hoodie.clean.failed.writes.policy"}, Default: "EAGER",
		Doc: "When the files of a write that never committed go: " +
			"`EAGER` before that owner's next write, `LAZY` once its heartbeat has expired, or `NEVER`.",
		kind: oneOf(func(t *Table) *string { return &t.FailedWrites }, "EAGER", "LAZY", "NEVER"),
	}, {
		Name: "hoodie.client.heartbeat.interval_in_ms", Default: "60000", Doc: "How often a write under way shows that it is alive.",
		kind: count(func(t *Table) *time.Duration { return &t.Heartbeat }, time.Millisecond, "milliseconds", 1),
	}, {
		Name: "hoodie.client.heartbeat.tolerable.misses", Default: "2",
		Doc:  "After how many intervals without a heartbeat a write counts as dead.",
		kind: whole(func(t *Table) *int { return &t.HeartbeatMisses }, 1),
	}, {
		Name: "hoodie.auto.adjust.lock.configs", Default: "true", Doc: "`false` turns off config-resolver's first rule.",
		kind: boolean(func(t *Table) *bool { return &t.hudi.autoAdjust }),
	}}
}

// asyncServices names what makes the table have async services, or nothing.
func (t *Table) asyncServices() []string {
	var causes []string
	add := func(holds bool, cause string) {
		if holds && t.Maintenance.Enabled {
			causes = append(causes, cause)
		}
	}
	add(t.MergeOnRead && !t.Maintenance.CompactInline, "compaction of MERGE_ON_READ")
	add(t.Maintenance.ClusterAsync, "clustering")
	add(t.Maintenance.Clean && t.Maintenance.CleanAsync, "cleaning")
	add(t.Maintenance.Archive && t.Maintenance.ArchiveAsync, "archiving")
	return causes
}

// adjustment is a value that a rule wants.
type adjustment struct{ key, value, reason string }

// adjust applies the two rules that keep writes safe, in order. Rule 1 gives a table with async services optimistic
// concurrency and a lock. Rule 2 makes a table with optimistic concurrency clean up failed writes lazily.
func adjust(t *Table) []adjustment {
	var wanted []adjustment
	isOptimistic := t.Optimistic
	causes := t.asyncServices()
	if t.hudi.autoAdjust && t.Metadata && len(causes) > 0 && t.Values[keyLockProvider] == "" {
		why := "rule 1: hoodie.metadata.enable is on, " + strings.Join(causes, " and ") + " runs async, and no lock provider is set, so "
		wanted = append(wanted,
			adjustment{keyMode, optimistic, why + "the writer and maintenance must be able to commit side by side"},
			adjustment{keyLockProvider, inProcessProvider, why + "commits within a process take turns"})
		isOptimistic = true
	}
	if isOptimistic {
		wanted = append(wanted, adjustment{keyFailedWrites, "LAZY",
			"rule 2: under " + optimistic + " an unfinished write may be another writer's, so its files go only once its heartbeat has expired"})
	}
	return wanted
}
