package lock

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func open(t *testing.T, url string) *Providers {
	p, err := Open(t.Context(), bustest.Connect(t, url))
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

func policy(t *testing.T, p *Providers, provider string) commit.Policy {
	entries, _, err := settings.Normalize([]settings.Entry{{Key: "hoodie.write.lock.provider", Value: provider}})
	require.NoError(t, err)
	resolved, err := settings.Resolve(entries, "a.b")
	require.NoError(t, err)
	return p.Policy(resolved.Table)
}

func TestEveryProvider(t *testing.T) {
	url := bustest.Server(t)
	here, there := open(t, url), open(t, url)
	const hudi = "org.apache.hudi.client.transaction.lock."
	for provider, other := range map[string]*Providers{
		hudi + "InProcessLockProvider":       here,
		"nats":                               there,
		hudi + "FileSystemBasedLockProvider": there,
		hudi + "StorageBasedLockProvider":    here,
		hudi + "ZookeeperBasedLockProvider":  there, "org.apache.hudi.hive.transaction.lock.HiveMetastoreBasedLockProvider": there,
		"org.apache.hudi.aws.transaction.lock.DynamoDBBasedLockProvider": there, hudi + "NoopLockProvider": nil, "": nil,
	} {
		t.Run(provider, func(t *testing.T) {
			queues := other != nil
			files, conflicts := storetest.Dir(t), atomic.Int32{}
			tables := []*committest.Table{committest.Open(t, files), committest.Open(t, files)}
			for i, p := range []*Providers{here, cmp.Or(other, there)} {
				tables[i].Policy, tables[i].OnConflict = policy(t, p, provider), func() { conflicts.Add(1) }
			}
			// Both changes are planned on the same version, so without a queue one of them must retry.
			for round := range int64(3) {
				changes := []*commit.Change{tables[0].Stage(2 * round), tables[1].Stage(2*round + 1)}
				var both sync.WaitGroup
				for i, table := range tables {
					both.Go(func() { assert.NoError(t, table.Finish(changes[i])) })
				}
				both.Wait()
			}
			require.Len(t, tables[0].IDs(), 6)
			require.Equal(t, queues, conflicts.Load() == 0)
			if !queues {
				return
			}

			release, err := tables[0].Policy.Lock(t.Context(), "a.b")
			require.NoError(t, err)
			short, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
			defer cancel()
			_, err = tables[1].Policy.Lock(short, "a.b")
			require.ErrorIs(t, err, context.DeadlineExceeded)
			releaseOther, err := tables[1].Policy.Lock(t.Context(), "a.other")
			require.NoError(t, err)
			releaseOther()
			release()
		})
	}
}

func TestADeadHoldersLeaseIsTaken(t *testing.T) {
	url := bustest.Server(t)
	doomed := bustest.Connect(t, url)
	p, err := Open(t.Context(), doomed)
	require.NoError(t, err)
	defer p.Close()
	_, err = p.OnBus(t.Context(), "a.b")
	require.NoError(t, err)
	doomed.Conn.Close()
	release, err := open(t, url).OnBus(t.Context(), "a.b")
	require.NoError(t, err)
	release()
}
