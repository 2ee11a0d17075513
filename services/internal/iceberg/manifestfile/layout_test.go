package manifestfile

import (
	"strings"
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

func TestPartitionFieldsMayShareATypeThatAvroNames(t *testing.T) {
	named := []iceberg.Type{iceberg.DecimalTypeOf(9, 0), types.UUID, iceberg.FixedTypeOf(3)}
	for _, first := range named {
		for _, second := range named[1:] { // partition.Bind refuses a second decimal
			spec := iceberg.NewPartitionSpec(
				iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "a", Transform: iceberg.IdentityTransform{}},
				iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1001, Name: "b", Transform: iceberg.IdentityTransform{}})
			shape := shapeOf(t, spec, []iceberg.NestedField{{ID: 1, Name: "a", Type: first}, {ID: 2, Name: "b", Type: second}})
			entries, err := shape.entryLayout()
			require.NoError(t, err, "%s and %s", first, second)
			require.Equal(t, 2, strings.Count(entries.text, `"type":"fixed"`), "%s and %s", first, second)
		}
	}
}
