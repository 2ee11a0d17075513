package complete

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

func TestOnlyATableWithAWaitingMessageIsSaidToWaitForACommit(t *testing.T) {
	now := time.Now()
	assert.Equal(t, "its messages wait for their commit", ofExtent(checkpoint.Extent{Through: now, Waiting: true}).Cause)

	idle := ofExtent(checkpoint.Extent{Through: now})
	assert.Equal(t, now, idle.Through)
	assert.Contains(t, idle.Cause, "no message waits")
	assert.Contains(t, idle.Cause, "30s")
}
