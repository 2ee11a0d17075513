// Package manifestfile encodes manifests and manifest lists of Iceberg's version 2, and decodes small manifests.
//
// iceberg-go builds and parses the Avro schema, and sets up a compressor, for each file. That is most of the cost of a
// small commit. This package takes the schemas and the encoding of each record from iceberg-go, and keeps what can be
// used again. Property tests hold its files equal to those of iceberg-go's writers, as iceberg-go's readers see them.
package manifestfile

import (
	"bufio"
	"bytes"
	"errors"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/twmb/avro"

	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

const formatVersion = 2

// Shape is what a manifest says of its table.
type Shape struct {
	Spec   iceberg.PartitionSpec
	Schema *iceberg.Schema
	// SchemaJSON is Schema as the table's metadata has it.
	SchemaJSON []byte
}

// layout is the Avro schema of a file's records.
type layout struct {
	text   string
	schema *avro.Schema
	// partitionOnly decodes a manifest's entry with nothing of its file but the partition. It is nil for a list.
	partitionOnly *avro.Schema
}

// layoutOfFile returns the layout of an Avro file that iceberg-go has written.
func layoutOfFile(data []byte) (*layout, error) {
	header, err := avrofile.ReadHeader(bufio.NewReader(bytes.NewReader(data)), 2*len(data))
	if err != nil {
		return nil, err
	}
	text := spelledOut(header.Schema)
	schema, err := avro.Parse(text)
	return &layout{text: text, schema: schema}, err
}

// listLayout is that of every manifest list.
var listLayout = sync.OnceValues(func() (*layout, error) {
	var empty bytes.Buffer
	if err := iceberg.WriteManifestList(formatVersion, &empty, 0, nil, new(int64), 0, nil); err != nil {
		return nil, err
	}
	return layoutOfFile(empty.Bytes())
})

// entryLayouts has the layouts of manifests. A layout depends only on the partition type, which is its key, so tables share it.
var entryLayouts, _ = lru.New[string, *layout](64) // only a size below 1 is refused

func (s Shape) partitionType() *iceberg.StructType { return s.Spec.PartitionType(s.Schema) }

func (s Shape) entryLayout() (*layout, error) {
	key := s.partitionType().String()
	if known, found := entryLayouts.Get(key); found {
		return known, nil
	}

	var empty bytes.Buffer
	writer, err := iceberg.NewManifestWriter(formatVersion, &empty, s.Spec, s.Schema, 0)
	if err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil && !errors.Is(err, iceberg.ErrEmptyManifest) {
		return nil, err
	}
	made, err := layoutOfFile(empty.Bytes())
	if err != nil {
		return nil, err
	}
	made.partitionOnly, err = partitionOnly(made.schema)
	if err != nil {
		return nil, err
	}
	entryLayouts.Add(key, made)
	return made, nil
}

// partitionOnly returns a schema that decodes an entry, and skips all of its file but the partition. The file is the
// entry's last field.
func partitionOnly(entry *avro.Schema) (*avro.Schema, error) {
	root := entry.Root()
	file := &root.Fields[len(root.Fields)-1].Type
	file.Fields = slices.DeleteFunc(file.Fields, func(field avro.SchemaField) bool { return field.Name != "partition" })
	wanted, err := root.Schema()
	if err != nil {
		return nil, err
	}
	return avro.Resolve(entry, wanted)
}
