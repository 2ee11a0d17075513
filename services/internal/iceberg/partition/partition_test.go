package partition_test

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// columns makes a schema from names and types in turn, with ids from 1.
func columns(t *testing.T, namesAndTypes ...string) *schema.Field {
	root := schema.Empty()
	for i := 0; i < len(namesAndTypes); i += 2 {
		typ, err := schema.ParsePrimitive(namesAndTypes[i+1])
		require.NoError(t, err)
		root.Children = append(root.Children, &schema.Field{ID: i/2 + 1, Name: namesAndTypes[i], Type: typ})
	}
	return root
}

func bind(t *testing.T, text string, root *schema.Field, known ...partition.Spec) partition.Spec {
	terms, err := partition.Parse(text)
	require.NoError(t, err)
	spec, err := partition.Bind(terms, root, known)
	require.NoError(t, err)
	return spec
}

func word(n int64) []byte { return row.AppendWord(nil, uint64(n)) }

func text(s string) []byte { return row.AppendBytes(nil, []byte(s)) }

// rowOf makes a row of encoded values, of which nil is null.
func rowOf(values ...[]byte) (r []byte) {
	for i, value := range values {
		if value != nil {
			r = append(row.AppendTag(r, i), value...)
		}
	}
	return append(r, row.End)
}

func TestParseReadsTheSpellingsOfEngines(t *testing.T) {
	terms, err := partition.Parse(" DAYS(ts), bucket(16, user.id),truncate(name, 4) , country")
	require.NoError(t, err)
	require.Equal(t, []partition.Term{
		{Transform: "day", Column: "ts"}, {Transform: "bucket[16]", Column: "user.id"},
		{Transform: "truncate[4]", Column: "name"}, {Transform: "identity", Column: "country"},
	}, terms)
	for _, term := range terms {
		again, err := partition.Parse(term.String())
		require.NoError(t, err)
		assert.Equal(t, []partition.Term{term}, again)
	}
}

func TestParseRefusesMalformedAndRedundantTerms(t *testing.T) {
	for _, bad := range []string{
		"week(ts)", "day(", "day()", "day(a, b)", "bucket(id)", "bucket(0, id)", "a,,b", "a, A", "day(t), hour(t)",
	} {
		_, err := partition.Parse(bad)
		assert.Error(t, err, bad)
	}
}

func TestBindKeepsTheIDsOfKnownFieldsAndSpecs(t *testing.T) {
	root := columns(t, "id", "long", "ts", "timestamptz")
	day := partition.Field{SourceID: 2, ID: 1000, Name: "ts_day", Transform: "day"}
	first := bind(t, "day(ts), not_there_yet", root)
	require.Equal(t, partition.Spec{ID: 0, Fields: []partition.Field{day}}, first)

	second := bind(t, "id, day(ts)", root, first)
	id := partition.Field{SourceID: 1, ID: 1001, Name: "id", Transform: "identity"}
	require.Equal(t, partition.Spec{ID: 1, Fields: []partition.Field{id, day}}, second)
	require.Equal(t, []string{"id", "day(ts)"}, second.Terms(root))
	require.Equal(t, first, bind(t, "day(ts)", root, first, second))
}

func TestAPartitionFieldDoesNotTakeTheNameOfAnotherColumn(t *testing.T) {
	root := columns(t, "ts", "timestamp", "ts_day", "string")
	require.Nil(t, root.Find(bind(t, "day(ts)", root).Fields[0].Name))
}

func TestBindRefusesATransformThatIcebergDoesNotDefineForTheType(t *testing.T) {
	for _, c := range [][2]string{
		{"hour", "date"}, {"day", "long"}, {"bucket[2]", "double"}, {"bucket[2]", "boolean"}, {"truncate[2]", "uuid"},
	} {
		_, err := partition.Bind([]partition.Term{{Transform: c[0], Column: "c"}}, columns(t, "c", c[1]), nil)
		assert.ErrorContains(t, err, c[1])
		assert.Equal(t, fault.Permanent, fault.ClassOf(err))
	}
}

func TestCheckRefusesAMissingColumnAndAnUnknownTransform(t *testing.T) {
	check := func(sourceID int, transform string) error {
		field := partition.Field{SourceID: sourceID, ID: 1000, Name: "p", Transform: transform}
		return partition.Spec{Fields: []partition.Field{field}}.Check(columns(t, "id", "long"))
	}
	assert.NoError(t, check(1, "bucket[4]"))
	assert.Error(t, check(2, "bucket[4]"))
	assert.Error(t, check(1, "zorder"))
}

// The hashes are those of the Iceberg specification's appendix B, and the truncations its examples.
func TestTransformsGiveTheValuesOfTheSpecification(t *testing.T) {
	const bucket = "bucket(1000, c)"
	bucketOf := func(hash int32) string { return fmt.Sprint(hash & 0x7fffffff % 1000) }
	decimal := func(unscaled uint64) []byte {
		return row.AppendBytes(nil, binary.BigEndian.AppendUint64(make([]byte, 8), unscaled))
	}
	moment := word(time.Date(2017, 11, 16, 22, 31, 8, 0, time.UTC).UnixMicro())
	id := uuid.MustParse("f79c3e09-677c-4bbd-a479-3f349cb785e7")
	for _, c := range []struct {
		term, typ string
		value     []byte
		want      string
	}{
		{bucket, "int", word(34), bucketOf(2017239379)},
		{bucket, "long", word(34), bucketOf(2017239379)},
		{bucket, "decimal(9,2)", decimal(1420), bucketOf(-500754589)},
		{bucket, "date", word(17486), bucketOf(-653330422)},
		{bucket, "time", word(81068_000_000), bucketOf(-662762989)},
		{bucket, "timestamptz", moment, bucketOf(-2047944441)},
		{bucket, "string", text("iceberg"), bucketOf(1210000089)},
		{bucket, "uuid", text(string(id[:])), bucketOf(1488055340)},
		{bucket, "binary", text("\x00\x01\x02\x03"), bucketOf(-188683207)},
		{bucket, "fixed[4]", text("\x00\x01\x02\x03"), bucketOf(-188683207)},
		{"truncate(10, c)", "int", word(1), "0"},
		{"truncate(10, c)", "long", word(-1), "-10"},
		{"truncate(50, c)", "decimal(9,2)", decimal(1065), "10.50"},
		{"truncate(3, c)", "string", text("iceberg"), "ice"},
		{"truncate(2, c)", "string", text("漢字é"), "漢字"},
		{"year(c)", "timestamp", moment, "2017"},
		{"month(c)", "date", word(17486), "2017-11"},
		{"day(c)", "timestamptz", moment, "2017-11-16"},
		{"hour(c)", "timestamptz", moment, "2017-11-16-22"},
		{"year(c)", "timestamp", word(-1), "1969"},
		{"month(c)", "timestamp", word(-1), "1969-12"},
		{"day(c)", "timestamp", word(-1), "1969-12-31"},
		{"hour(c)", "timestamp", word(-1), "1969-12-31-23"},
		{"c", "boolean", word(1), "true"},
	} {
		root := columns(t, "c", c.typ)
		spec := bind(t, c.term, root)
		splitter, err := partition.NewSplitter(spec, root)
		require.NoError(t, err)
		splitter.Key(rowOf(c.value))
		assert.Equal(t, &c.want, spec.Text(splitter.Values(), root)[spec.Fields[0].Name], "%s of %s", c.term, c.typ)
		splitter.Key(rowOf(nil))
		assert.Equal(t, partition.Values{1000: nil}, splitter.Values(), "%s of a null %s", c.term, c.typ)
	}
}

func TestEachPartitionHasOneKeyOfItsOwn(t *testing.T) {
	root := columns(t, "a", "string", "b", "string")
	spec := bind(t, "a, b", root)
	splitter, err := partition.NewSplitter(spec, root)
	require.NoError(t, err)
	values := [][]byte{nil, text(""), text("x"), text("xx"), text("\x00")}
	rowKeys := map[string]bool{}
	specKeys := map[string]bool{}
	for range 2 {
		for _, a := range values {
			for _, b := range values {
				rowKeys[string(splitter.Key(rowOf(a, b)))] = true
				specKeys[spec.Key(splitter.Values())] = true
			}
		}
	}
	assert.Len(t, rowKeys, len(values)*len(values))
	assert.Len(t, specKeys, len(values)*len(values))
	assert.Equal(t, spec.Key(partition.Values{1000: int32(7)}), spec.Key(partition.Values{1000: int64(7)}))
}
