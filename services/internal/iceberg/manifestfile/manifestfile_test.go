package manifestfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// dice draws shapes and files.
type dice struct {
	*rand.Rand
	t *testing.T
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) bytes(size int) []byte {
	drawn := make([]byte, size)
	for i := range drawn {
		drawn[i] = byte(d.IntN(256))
	}
	return drawn
}

// column is a type that a table can be partitioned by.
type column struct {
	typ        iceberg.Type
	transforms []string
	value      func(dice) iceberg.Literal
}

var (
	ofNumbers = []string{"identity", "bucket[16]", "truncate[10]", "void"}
	ofTimes   = []string{"identity", "year", "month", "day", "hour"}
	asIs      = []string{"identity"}
	types     = iceberg.PrimitiveTypes
)

var columns = []column{
	{types.Bool, asIs, func(d dice) iceberg.Literal { return iceberg.BoolLiteral(d.IntN(2) == 0) }},
	{types.Int32, ofNumbers, func(d dice) iceberg.Literal { return iceberg.Int32Literal(d.Uint32()) }},
	{types.Int64, ofNumbers, func(d dice) iceberg.Literal { return iceberg.Int64Literal(d.Uint64()) }},
	{types.Float32, asIs, func(d dice) iceberg.Literal { return iceberg.Float32Literal(oneOf(d, d.NormFloat64(), math.NaN())) }},
	{types.Float64, asIs, func(d dice) iceberg.Literal { return iceberg.Float64Literal(oneOf(d, d.NormFloat64(), math.NaN())) }},
	{types.String, ofNumbers, func(d dice) iceberg.Literal { return iceberg.StringLiteral(oneOf(d, "a", "é", "longer than ten")) }},
	{types.Date, ofTimes[:4], func(d dice) iceberg.Literal { return iceberg.DateLiteral(d.IntN(80_000) - 40_000) }},
	{types.Time, asIs, func(d dice) iceberg.Literal { return iceberg.TimeLiteral(d.Int64N(86_400_000_000)) }},
	{types.Timestamp, ofTimes, func(d dice) iceberg.Literal { return iceberg.TimestampLiteral(d.Int64N(4e15) - 2e15) }},
	{types.TimestampTz, ofTimes, func(d dice) iceberg.Literal { return iceberg.TimestampLiteral(d.Int64N(4e15) - 2e15) }},
	{types.UUID, ofNumbers[:2], func(d dice) iceberg.Literal { return iceberg.UUIDLiteral(uuid.UUID(d.bytes(16))) }},
	{types.Binary, ofNumbers, func(d dice) iceberg.Literal { return iceberg.BinaryLiteral(d.bytes(d.IntN(4))) }},
	{iceberg.FixedTypeOf(3), asIs, func(d dice) iceberg.Literal { return iceberg.FixedLiteral(d.bytes(3)) }},
	{iceberg.DecimalTypeOf(9, 2), ofNumbers, func(d dice) iceberg.Literal {
		return iceberg.DecimalLiteral{Val: decimal128.FromI64(d.Int64N(2e8) - 1e8), Scale: 2}
	}},
}

func (d dice) shape() Shape {
	var fields []iceberg.NestedField
	for i, c := range columns {
		fields = append(fields, iceberg.NestedField{ID: i + 1, Name: fmt.Sprint("c", i), Type: c.typ})
	}
	var partitionFields []iceberg.PartitionField
	for i, at := range d.Perm(len(columns))[:d.IntN(4)] {
		transform, err := iceberg.ParseTransform(oneOf(d, columns[at].transforms...))
		require.NoError(d.t, err)
		partitionFields = append(partitionFields,
			iceberg.PartitionField{SourceIDs: []int{at + 1}, FieldID: 1000 + i, Name: fmt.Sprint("p", i), Transform: transform})
	}
	return shapeOf(d.t, iceberg.NewPartitionSpecID(d.IntN(3), partitionFields...), fields)
}

func shapeOf(t *testing.T, spec iceberg.PartitionSpec, fields []iceberg.NestedField) Shape {
	schema := iceberg.NewSchema(7, fields...)
	text, err := json.Marshal(schema)
	require.NoError(t, err)
	return Shape{Spec: spec, Schema: schema, SchemaJSON: text}
}

// evolved returns the shape after its narrow numbers were widened.
func (d dice) evolved(shape Shape) Shape {
	var fields []iceberg.NestedField
	for _, field := range shape.Schema.Fields() {
		switch field.Type {
		case types.Int32:
			field.Type = types.Int64
		case types.Float32:
			field.Type = types.Float64
		}
		fields = append(fields, field)
	}
	return shapeOf(d.t, shape.Spec, fields)
}

func (d dice) file(shape Shape, content iceberg.ManifestContent) iceberg.DataFile {
	values := map[int]any{}
	for i := range shape.Spec.NumFields() {
		field := shape.Spec.Field(i)
		source := iceberg.Optional[iceberg.Literal]{Valid: d.IntN(5) > 0, Val: columns[field.SourceID()-1].value(d)}
		values[field.FieldID] = nil
		if result := field.Transform.Apply(source); result.Valid {
			values[field.FieldID] = result.Val.Any()
		}
	}
	kind := iceberg.EntryContentData
	if content == iceberg.ManifestContentDeletes {
		kind = oneOf(d, iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes)
	}
	path := fmt.Sprint("s3://b/", d.Uint64())
	format := oneOf(d, iceberg.AvroFile, iceberg.ParquetFile)
	b, err := iceberg.NewDataFileBuilder(shape.Spec, kind, path, format, values, nil, nil, d.Int64N(1e6), d.Int64N(1e9))
	require.NoError(d.t, err)

	counts := func() map[int]int64 { return map[int]int64{1: d.Int64(), 2 + d.IntN(9): 0} }
	bounds := func() map[int][]byte { return map[int][]byte{1: d.bytes(8), 2 + d.IntN(9): d.bytes(d.IntN(3))} }
	for _, set := range []func(){
		func() { b.ColumnSizes(counts()) },
		func() { b.ValueCounts(counts()).NullValueCounts(counts()).NaNValueCounts(map[int]int64{}) },
		func() { b.LowerBoundValues(bounds()).UpperBoundValues(bounds()) },
		func() { b.SplitOffsets([]int64{4, d.Int64()}) },
		func() { b.EqualityFieldIDs([]int{1, 2}) },
		func() { b.KeyMetadata(d.bytes(5)).SortOrderID(d.IntN(3)).ReferencedDataFile(path + "x") },
	} {
		if d.IntN(3) > 0 {
			set()
		}
	}
	return b.Build()
}

// entryWriter is what Writer and iceberg-go's writer have in common.
type entryWriter interface {
	Add(iceberg.ManifestEntry) error
	Existing(iceberg.ManifestEntry) error
	Delete(iceberg.ManifestEntry) error
}

// describeEntries lists all that entries say, with the Go types of their partition values.
func describeEntries(entries []iceberg.ManifestEntry) (all [][]any) {
	for _, e := range entries {
		f := e.DataFile()
		partition := map[int]string{}
		for id, value := range f.Partition() {
			partition[id] = fmt.Sprintf("%T %[1]v", value)
		}
		all = append(all, []any{
			e.Status(), e.SnapshotID(), e.SequenceNum(), e.FileSequenceNum(),
			f.ContentType(), f.FilePath(), f.FileFormat(), f.SpecID(), partition, f.Count(), f.FileSizeBytes(),
			f.ColumnSizes(), f.ValueCounts(), f.NullValueCounts(), f.NaNValueCounts(), f.DistinctValueCounts(),
			f.LowerBoundValues(), f.UpperBoundValues(), f.KeyMetadata(), f.SplitOffsets(), f.EqualityFieldIDs(),
			f.SortOrderID(), f.FirstRowID(), f.ReferencedDataFile(), f.ContentOffset(), f.ContentSizeInBytes(),
		})
	}
	return all
}

func requireSameHeader(t *testing.T, want, got []byte) {
	var metadata []map[string]string
	for _, file := range [][]byte{want, got} {
		header, err := avrofile.ReadHeader(bufio.NewReader(bytes.NewReader(file)), 1<<20)
		require.NoError(t, err)
		metadata = append(metadata, header.Metadata)
	}
	require.Equal(t, metadata[0], metadata[1])
}

// history is a table's commits, each of which is encoded by this package and by iceberg-go.
type history struct {
	dice
	content iceberg.ManifestContent
	// listed is the last manifest list as iceberg-go has read it, and entries is the same of its first manifest.
	listed  []iceberg.ManifestFile
	entries []iceberg.ManifestEntry
	// decoded counts the manifests that DecodeSmall has taken.
	decoded int
}

// commit writes a manifest and a list both ways, and requires that they read back the same.
func (h *history) commit(shape Shape, fill func(entryWriter)) {
	t := h.t
	snapshot := Snapshot{ID: h.Int64(), Sequence: int64(10 + len(h.listed)), ParentID: oneOf(h.dice, nil, new(h.Int64()))}
	url := fmt.Sprint("s3://b/manifest", snapshot.Sequence)

	ours, err := NewWriter(shape, h.content, snapshot.ID)
	require.NoError(t, err)
	fill(ours)
	ourLine, ourManifest, err := ours.Close(url)
	require.NoError(t, err)
	ourList, listed, err := EncodeList(snapshot, append([]iceberg.ManifestFile{ourLine}, h.listed...))
	require.NoError(t, err)

	var theirManifest, theirList bytes.Buffer
	ofContent := iceberg.WithManifestWriterContent(h.content)
	theirs, err := iceberg.NewManifestWriter(2, &theirManifest, shape.Spec, shape.Schema, snapshot.ID, ofContent)
	require.NoError(t, err)
	fill(theirs)
	theirLine, err := theirs.ToManifestFile(url, int64(len(ourManifest)))
	require.NoError(t, err)
	lines := append([]iceberg.ManifestFile{theirLine}, h.listed...)
	require.NoError(t, iceberg.WriteManifestList(2, &theirList, snapshot.ID, snapshot.ParentID, &snapshot.Sequence, 0, lines))

	requireSameHeader(t, theirList.Bytes(), ourList)
	h.listed, err = iceberg.ReadManifestList(&theirList)
	require.NoError(t, err)
	readBack, err := iceberg.ReadManifestList(bytes.NewReader(ourList))
	require.NoError(t, err)
	require.Equal(t, h.listed, readBack)
	require.Equal(t, h.listed, listed)

	requireSameHeader(t, theirManifest.Bytes(), ourManifest)
	want, err := iceberg.ReadManifest(h.listed[0], &theirManifest, false)
	require.NoError(t, err)
	h.entries, err = iceberg.ReadManifest(h.listed[0], bytes.NewReader(ourManifest), false)
	require.NoError(t, err)
	require.Equal(t, describeEntries(want), describeEntries(h.entries))

	if decoded, ok := DecodeSmall(shape, listed[0], ourManifest); ok {
		require.Equal(t, describeEntries(want), describeEntries(decoded))
		h.entries = decoded
		h.decoded++
	}
}

func (h *history) add(shape Shape, count int) {
	var added []iceberg.ManifestEntry
	for range count {
		sequence := oneOf(h.dice, nil, nil, new(h.Int64N(10)))
		added = append(added, iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, sequence, nil, h.file(shape, h.content)))
	}
	h.commit(shape, func(w entryWriter) {
		for _, entry := range added {
			require.NoError(h.t, w.Add(entry))
		}
	})
}

// carryOver writes the entries of the last manifest again, and removes some.
func (h *history) carryOver(shape Shape) {
	removed := h.IntN(len(h.entries) + 1)
	h.commit(shape, func(w entryWriter) {
		for i, entry := range h.entries {
			if i < removed {
				require.NoError(h.t, w.Delete(entry))
			} else {
				require.NoError(h.t, w.Existing(entry))
			}
		}
	})
}

func TestFilesEqualThoseOfIcebergGo(t *testing.T) {
	const seeds = 40
	decoded := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h := history{dice: dice{rand.New(rand.NewPCG(seed, 0)), t}}
			h.content = oneOf(h.dice, iceberg.ManifestContentData, iceberg.ManifestContentDeletes)
			shape := h.shape()
			h.add(shape, 1+h.IntN(6))
			h.carryOver(oneOf(h.dice, shape, h.evolved(shape)))
			decoded += h.decoded
		})
	}
	require.Greater(t, decoded, seeds, "DecodeSmall takes most of the manifests")
}

func TestAManifestOfSeveralBlocks(t *testing.T) {
	h := history{dice: dice{rand.New(rand.NewPCG(1, 0)), t}}
	h.add(h.shape(), 1000)
	require.Len(t, h.entries, 1000)
}

func TestAListKeepsTheManifestsOfOthersAsTheyAre(t *testing.T) {
	h := history{dice: dice{rand.New(rand.NewPCG(1, 0)), t}}
	h.listed = []iceberg.ManifestFile{
		iceberg.NewManifestFile(1, "s3://b/of-version-1", 9, 0, 5).AddedFiles(-1).Build(),
		iceberg.NewManifestFile(2, "s3://b/with-no-summaries", 9, 1, 6).SequenceNum(3, 2).KeyMetadata([]byte("key")).Build(),
	}
	h.add(h.shape(), 1)
	require.Len(t, h.listed, 3)

	uncommitted := iceberg.NewManifestFile(2, "s3://b/uncommitted", 9, 0, 5).Build()
	_, _, err := EncodeList(Snapshot{ID: 6, Sequence: 1}, []iceberg.ManifestFile{uncommitted})
	require.ErrorContains(t, err, "no sequence number")
}

// Here the two differ: iceberg-go's writer stores this bound as null.
func TestTheEmptyStringIsABound(t *testing.T) {
	byText := iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "p", Transform: iceberg.IdentityTransform{}}
	shape := shapeOf(t, iceberg.NewPartitionSpecID(0, byText), []iceberg.NestedField{{ID: 1, Name: "text", Type: types.String}})
	values := map[int]any{1000: ""}
	file, err := iceberg.NewDataFileBuilder(shape.Spec, iceberg.EntryContentData, "s3://b/d", iceberg.AvroFile, values, nil, nil, 1, 1)
	require.NoError(t, err)
	w, err := NewWriter(shape, iceberg.ManifestContentData, 1)
	require.NoError(t, err)
	require.NoError(t, w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, file.Build())))
	line, _, err := w.Close("s3://b/m")
	require.NoError(t, err)

	// The second list inherits the manifest from the first, as that was read.
	manifests := []iceberg.ManifestFile{line}
	for _, id := range []int64{1, 2} {
		list, _, err := EncodeList(Snapshot{ID: id, Sequence: id}, manifests)
		require.NoError(t, err)
		manifests, err = iceberg.ReadManifestList(bytes.NewReader(list))
		require.NoError(t, err)
		summary := manifests[0].Partitions()[0]
		require.NotNil(t, summary.LowerBound)
		require.NotNil(t, summary.UpperBound)
		require.Empty(t, *summary.UpperBound)
	}
}

// Here too the two differ: iceberg-go's writer takes the first zero for both bounds, and a reader then skips the other.
func TestBoundsIncludeBothZeros(t *testing.T) {
	byNumber := iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "p", Transform: iceberg.IdentityTransform{}}
	shape := shapeOf(t, iceberg.NewPartitionSpecID(0, byNumber), []iceberg.NestedField{{ID: 1, Name: "number", Type: types.Float64}})
	negativeZero := math.Copysign(0, -1)
	for _, zeros := range [][]float64{{0, negativeZero}, {negativeZero, 0}} {
		w, err := NewWriter(shape, iceberg.ManifestContentData, 1)
		require.NoError(t, err)
		for _, zero := range zeros {
			values := map[int]any{1000: zero}
			file, err := iceberg.NewDataFileBuilder(shape.Spec, iceberg.EntryContentData, "s3://b/d", iceberg.AvroFile, values, nil, nil, 1, 1)
			require.NoError(t, err)
			require.NoError(t, w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, file.Build())))
		}
		line, _, err := w.Close("s3://b/m")
		require.NoError(t, err)
		require.Equal(t, []byte{0, 0, 0, 0, 0, 0, 0, 0x80}, *line.Partitions()[0].LowerBound)
		require.Equal(t, make([]byte, 8), *line.Partitions()[0].UpperBound)
	}
}

func TestDecodeSmallLeavesWhatIsUnusualToIcebergGo(t *testing.T) {
	d := dice{rand.New(rand.NewPCG(1, 0)), t}
	byInt := iceberg.PartitionField{SourceIDs: []int{2}, FieldID: 1000, Name: "p", Transform: iceberg.IdentityTransform{}}
	shape := shapeOf(t, iceberg.NewPartitionSpecID(0, byInt), d.shape().Schema.Fields())
	w, err := NewWriter(shape, iceberg.ManifestContentData, 1)
	require.NoError(t, err)
	require.NoError(t, w.Add(iceberg.NewManifestEntry(iceberg.EntryStatusADDED, nil, nil, nil, d.file(shape, iceberg.ManifestContentData))))
	_, data, err := w.Close("s3://b/m")
	require.NoError(t, err)

	takes := func(shape Shape, content iceberg.ManifestContent, data []byte) bool {
		line := iceberg.NewManifestFile(2, "s3://b/m", int64(len(data)), 0, 1).SequenceNum(1, 1).Content(content).Build()
		_, ok := DecodeSmall(shape, line, data)
		return ok
	}
	require.True(t, takes(shape, iceberg.ManifestContentData, data))
	require.False(t, takes(d.evolved(shape), iceberg.ManifestContentData, data), "another partition type")
	require.False(t, takes(shape, iceberg.ManifestContentDeletes, data), "another content")
	require.False(t, takes(shape, iceberg.ManifestContentData, data[:len(data)-20]), "cut short")
}
