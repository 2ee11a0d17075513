package source

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPullsGrowWithTheTablesAsFarAsTheBudgetAllows(t *testing.T) {
	assert.Equal(t, leastFactor, wholeStreamFactor(1, 1<<30))
	assert.Equal(t, mostFactor, wholeStreamFactor(1000, 1<<30))
	assert.Equal(t, 4, wholeStreamFactor(1000, 128<<20))
}
