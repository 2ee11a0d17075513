package source

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAConsumerWaitsLongOnlyForManyTablesWithALongBacklog(t *testing.T) {
	silence := func(unread uint64, expected int64) time.Duration {
		allowed, _ := gatherLimits(unread, expected)
		return allowed
	}
	assert.Equal(t, 20*time.Second, silence(3_000_000, 1000))
	assert.Equal(t, 250*time.Millisecond, silence(3_000_000, 1), "one table that cannot be opened holds up no other")
	assert.Equal(t, 250*time.Millisecond, silence(500, 1000))

	_, total := gatherLimits(1<<63, 10_000)
	assert.Equal(t, 30*time.Second, total)
}
