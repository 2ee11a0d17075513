package pipeline

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestTheLimitOfPartitionsFollowsTheMemoryAndTheColumns(t *testing.T) {
	most := func(memory int64, columns int) int {
		root := schema.Empty()
		for range columns {
			root.Children = append(root.Children, &schema.Field{Type: schema.Type{Kind: schema.Long}})
		}
		return NewMemory(memory).mostPartitions(root)
	}
	require.Equal(t, 10_000, most(64<<20, 50))
	require.Equal(t, 10_000, most(512<<20, 100))
	require.Equal(t, 32_768, most(2<<30, 100))
	require.Equal(t, 524, most(512<<20, 2000))
}
