package partition

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestOnlyOnePartitionValueCanBeADecimal(t *testing.T) {
	decimal := schema.Type{Kind: schema.Decimal, Precision: 5}
	root := schema.Empty()
	root.Children = []*schema.Field{{ID: 1, Name: "a", Type: decimal}, {ID: 2, Name: "b", Type: decimal}}
	bind := func(text string) error {
		terms, err := Parse(text)
		require.NoError(t, err)
		_, err = Bind(terms, root, nil)
		return err
	}
	require.ErrorContains(t, bind("a, b"), "both a and b")
	require.NoError(t, bind("a, bucket(2, b)"))
}
