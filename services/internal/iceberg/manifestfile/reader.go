package manifestfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

const (
	// smallBytes is the size up to which DecodeSmall takes a manifest. For a larger one, parsing the schema matters little.
	smallBytes = 32 << 10
	// smallDecodedBytes bounds the records of such a manifest once they are decompressed.
	smallDecodedBytes = 1 << 20
)

var errUnusual = errors.New("the manifest is not as Writer makes it")

// DecodeSmall returns the entries of a small manifest that is laid out as Writer would do for the shape. They equal those
// that iceberg-go's reader gives. For any other manifest, and for a damaged one, it returns false: that reader decides.
func DecodeSmall(shape Shape, manifest iceberg.ManifestFile, data []byte) ([]iceberg.ManifestEntry, bool) {
	if len(data) > smallBytes || manifest.Version() != formatVersion || int(manifest.PartitionSpecID()) != shape.Spec.ID() {
		return nil, false
	}
	records, err := shape.entryLayout()
	if err != nil {
		return nil, false
	}
	d := decoder{shape: shape, manifest: manifest, records: records, partitionFields: shape.partitionType().FieldList}
	entries, err := d.decodeFile(data)
	return entries, err == nil
}

type decoder struct {
	shape           Shape
	manifest        iceberg.ManifestFile
	records         *layout
	partitionFields []iceberg.NestedField
}

func (d decoder) decodeFile(data []byte) (entries []iceberg.ManifestEntry, err error) {
	in := bufio.NewReader(bytes.NewReader(data))
	header, err := avrofile.ReadHeader(in, smallBytes)
	if err != nil {
		return nil, err
	}
	sameLayout := header.Schema == d.records.text && header.Metadata["format-version"] == strconv.Itoa(formatVersion)
	if !sameLayout || header.Metadata["content"] != d.manifest.ManifestContent().String() {
		return nil, errUnusual
	}
	blocks, err := avrofile.NewBlocks(in, header, smallBytes)
	if err != nil {
		return nil, err
	}

	room := smallDecodedBytes
	for {
		more, err := blocks.More()
		if !more {
			return entries, err
		}
		block, err := blocks.Next(room)
		if err != nil {
			return nil, err
		}
		room -= len(block.Data)
		entries, err = d.appendEntries(entries, block)
		if err != nil {
			return nil, err
		}
	}
}

func (d decoder) appendEntries(entries []iceberg.ManifestEntry, block avrofile.Block) ([]iceberg.ManifestEntry, error) {
	// The next block takes this one's buffer, and decoded values may point into what they were decoded from.
	rest := slices.Clone(block.Data)
	for range block.Records {
		entry, after, err := d.decodeEntry(rest)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
		rest = after
	}
	if len(rest) > 0 {
		return nil, errUnusual
	}
	return entries, nil
}

// decodeEntry decodes the first record in two passes. iceberg-go's description of a file takes its partition values by
// field id only when it is made, so the first pass finds those. The second fills in the rest.
func (d decoder) decodeEntry(records []byte) (entry iceberg.ManifestEntry, rest []byte, err error) {
	var head struct {
		Status       iceberg.ManifestEntryStatus `avro:"status"`
		SnapshotID   *int64                      `avro:"snapshot_id"`
		Sequence     *int64                      `avro:"sequence_number"`
		FileSequence *int64                      `avro:"file_sequence_number"`
		File         struct {
			Partition map[string]any `avro:"partition"`
		} `avro:"data_file"`
	}
	if _, err := d.records.partitionOnly.Decode(records, &head); err != nil {
		return nil, nil, err
	}
	values, err := d.partitionValues(head.File.Partition)
	if err != nil {
		return nil, nil, err
	}

	blank, err := iceberg.NewDataFileBuilder(d.shape.Spec, iceberg.EntryContentData, "blank", iceberg.AvroFile, values, nil, nil, 0, 0)
	if err != nil {
		return nil, nil, err
	}
	file := blank.Build()
	rest, err = d.records.schema.Decode(records, iceberg.NewManifestEntry(head.Status, nil, nil, nil, file))
	if err != nil {
		return nil, nil, err
	}

	if head.Status == iceberg.EntryStatusADDED {
		inherited := new(d.manifest.SequenceNum())
		head.Sequence = cmp.Or(head.Sequence, inherited)
		head.FileSequence = cmp.Or(head.FileSequence, inherited)
	}
	knownStatus := head.Status >= iceberg.EntryStatusEXISTING && head.Status <= iceberg.EntryStatusDELETED
	complete := head.SnapshotID != nil && head.Sequence != nil && head.FileSequence != nil && d.manifest.SequenceNum() != unassigned
	if !knownStatus || !complete || !belongs(file, d.manifest.ManifestContent()) {
		return nil, nil, errUnusual
	}
	return iceberg.NewManifestEntry(head.Status, head.SnapshotID, head.Sequence, head.FileSequence, file), rest, nil
}

// partitionValues gives values that were decoded by name the ids and the Go types that iceberg-go's reader would.
func (d decoder) partitionValues(byName map[string]any) (map[int]any, error) {
	if len(d.partitionFields) == 0 {
		return nil, nil
	}
	const secondsInADay = 24 * 60 * 60
	byID := map[int]any{}
	for _, field := range d.partitionFields {
		switch value := byName[field.Name].(type) {
		case nil, bool, int32, int64, float32, float64, string:
			byID[field.ID] = value
		case time.Time:
			if _, isDate := field.Type.(iceberg.DateType); isDate {
				byID[field.ID] = iceberg.Date(value.Unix() / secondsInADay)
			} else {
				byID[field.ID] = iceberg.Timestamp(value.UnixMicro())
			}
		default:
			return nil, errUnusual
		}
	}
	return byID, nil
}
