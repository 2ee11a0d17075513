package manifestfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"maps"

	"github.com/linkedin/goavro/v2"

	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// largestBlock bounds a block of a file that Edit reads.
const largestBlock = 256 << 20

// Record is an entry of a manifest, or a line of a manifest list, in goavro's native form. A field that may be null is nil,
// or a map from the name of its type to its value.
type Record = map[string]any

// Edit returns a manifest or a manifest list with its records as edit leaves them. It keeps the header, and so the fields
// that lakemill does not know. It returns nil if edit has reported no change.
func Edit(data []byte, edit func(Record) (changed bool, err error)) ([]byte, error) {
	in := bufio.NewReader(bytes.NewReader(data))
	header, err := avrofile.ReadHeader(in, len(data)+largestBlock)
	if err != nil {
		return nil, err
	}
	codec, err := plainCodec(header.Schema)
	if err != nil {
		return nil, err
	}
	blocks, err := avrofile.NewBlocks(in, header, largestBlock)
	if err != nil {
		return nil, err
	}

	metadata := maps.Clone(header.Metadata)
	delete(metadata, "avro.codec")
	e := editor{codec: codec, edit: edit, out: newContainer(&layout{text: header.Schema}, metadata)}
	for {
		more, err := blocks.More()
		if err != nil || !more && !e.changed {
			return nil, err
		}
		if !more {
			return e.out.close(), nil
		}
		block, err := blocks.Next(largestBlock)
		if err != nil {
			return nil, err
		}
		if err := e.editBlock(block); err != nil {
			return nil, err
		}
	}
}

type editor struct {
	codec   *goavro.Codec
	edit    func(Record) (bool, error)
	out     *container
	changed bool
}

func (e *editor) editBlock(block avrofile.Block) error {
	rest := block.Data
	for range block.Records {
		decoded, after, err := e.codec.NativeFromBinary(rest)
		if err != nil {
			return err
		}
		rest = after
		record, isRecord := decoded.(Record)
		if !isRecord {
			return errUnusual
		}
		changed, err := e.edit(record)
		if err != nil {
			return err
		}
		e.changed = e.changed || changed
		e.out.block, err = e.codec.BinaryFromNative(e.out.block, record)
		if err != nil {
			return err
		}
		e.out.endRecord()
	}
	return nil
}

// plainCodec ignores a schema's logical types, so that each partition value is written back as it was read.
func plainCodec(schemaText string) (*goavro.Codec, error) {
	var schema any
	if err := json.Unmarshal([]byte(schemaText), &schema); err != nil {
		return nil, err
	}
	removeLogicalTypes(schema)
	plain, err := json.Marshal(schema)
	if err != nil {
		return nil, err
	}
	return goavro.NewCodec(string(plain))
}

func removeLogicalTypes(schema any) {
	switch node := schema.(type) {
	case []any:
		for _, child := range node {
			removeLogicalTypes(child)
		}
	case map[string]any:
		delete(node, "logicalType")
		for _, child := range node {
			removeLogicalTypes(child)
		}
	}
}
