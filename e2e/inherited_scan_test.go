package e2e

// Before beginnings were stored, a scan had no time, and was all that said where a table with no commit had started.

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func (j *job) storeScanWithoutTime(orders jetstream.Stream, position, through int) {
	folder := filepath.Join(j.warehouse, "_lakemill", "scanned", "a", "b")
	require.NoError(j.t, os.MkdirAll(folder, 0o750))
	record := fmt.Sprintf(`{"formatVersion":1,"content":{"created":%q,"filters":[">"],"position":%d,"through":%d}}`,
		orders.CachedInfo().Created.Format(time.RFC3339Nano), position, through)
	require.NoError(j.t, os.WriteFile(filepath.Join(folder, "ORDERS.json"), []byte(record), 0o600))
}

func TestWhatAnInheritedStartLeftOutIsNotMissing(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	orders := j.ordersStream(jetstream.StreamConfig{})
	j.sendTo("orders.b", unwanted(10)...)
	j.storeScanWithoutTime(orders, 0, 10)
	j.sendTo("orders.b", numbered(0, 5)...)

	j.up(readsOrders, fromNew)
	j.flush("a.b")
	j.requireIDs("a.b", 5)
	require.Equal(t, auditReport{Table: "a.b", Messages: 5}, j.audit("a.b", 0))
}

func TestMessagesUnderAnInheritedScanStillLand(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	orders := j.ordersStream(jetstream.StreamConfig{})
	up := j.up(readsOrders)
	j.sendTo("orders.b", numbered(0, 5)...)
	j.flush("a.b")
	up.stop()
	j.sendTo("orders.b", numbered(5, 10)...)
	j.storeScanWithoutTime(orders, 5, 10)

	j.start("up")
	j.flush("a.b")
	j.requireIDs("a.b", 10)
}
