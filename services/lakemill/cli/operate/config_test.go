package operate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnotherSystemsKeysNeverReachTheBus(t *testing.T) {
	entries, warnings, err := parseAssignments([]string{"lakemill.commit.interval=1s", "spark.hadoop.fs.s3a.secret.key=hidden"})
	require.NoError(t, err)
	require.Len(t, entries, 1)
	assert.Equal(t, "1s", entries[0].Value)
	require.Len(t, warnings, 1)
	assert.NotContains(t, warnings[0], "hidden")
}

func TestAnArgumentWithNoValueIsNamedByItsPlace(t *testing.T) {
	_, _, err := parseAssignments([]string{"lakemill.commit.interval=1s", "hidden"})
	assert.EqualError(t, err, "argument 2 is not KEY=VALUE")
}
