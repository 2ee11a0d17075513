package manifestfile

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
)

func TestADecimalPartitionStatesItsScaleAlsoIfThatIsZero(t *testing.T) {
	spec := iceberg.NewPartitionSpec(
		iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "whole", Transform: iceberg.IdentityTransform{}})
	shape := shapeOf(t, spec, []iceberg.NestedField{{ID: 1, Name: "whole", Type: iceberg.DecimalTypeOf(9, 0)}})
	entries, err := shape.entryLayout()
	require.NoError(t, err)
	require.Contains(t, entries.text, `"precision":9,"scale":0,`)
	_, err = avro.Parse(entries.text)
	require.NoError(t, err)
}
