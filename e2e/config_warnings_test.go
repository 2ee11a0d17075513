package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChangeWarnsOnlyOfWhatItBrings(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.fails(0, []string{"config", "set", "table.a.b." + recordKey + "_nats.subject", "lakemill.source.columns=true"},
		"a.b: config set: there is no hoodie.datasource.write.precombine.field")
	require.Empty(t, j.fails(0, []string{"config", "set", "lakemill.commit.interval=1s"}).stderr)

	r := j.fails(0, []string{"config", "unset", "lakemill.source.columns"}, "a.b: ", "only with lakemill.source.columns=true")
	require.NotContains(t, r.stderr, "precombine")
}
