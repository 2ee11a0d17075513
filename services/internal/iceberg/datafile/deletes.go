package datafile

import (
	"errors"
	"io"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// The field ids of a position delete file.
const (
	DeletePathID     = 2147483546
	DeletePositionID = 2147483545
)

// PositionSchema is that of a position delete file.
func PositionSchema() *schema.Field {
	root := schema.Empty()
	root.Children = []*schema.Field{
		{ID: DeletePathID, Name: "file_path", Required: true, Type: schema.Type{Kind: schema.String}},
		{ID: DeletePositionID, Name: "pos", Required: true, Type: schema.Type{Kind: schema.Long}},
	}
	return root
}

// AppendDelete appends a row of PositionSchema.
func AppendDelete(dst, path []byte, position int64) []byte {
	dst = row.AppendTag(dst, 0)
	dst = row.AppendBytes(dst, path)
	dst = row.AppendTag(dst, 1)
	dst = row.AppendWord(dst, uint64(position))
	return append(dst, row.End)
}

// ParseDelete undoes AppendDelete.
func ParseDelete(r []byte) (path []byte, position int64, err error) {
	index, at := row.Tag(r, 0)
	if index == 0 {
		path, at = row.Bytes(r, at)
		index, at = row.Tag(r, at)
	}
	if index != 1 || path == nil {
		return nil, 0, errors.New("a delete has no path or position")
	}
	word, _ := row.Word(r, at)
	return path, int64(word), nil
}

// ReadDeletes calls each with every row of a position delete file. A path is valid only during its call.
func ReadDeletes(format Format, file *io.SectionReader, each func(path []byte, position int64)) error {
	err := Read(format, file, PositionSchema(), func(r []byte) error {
		path, position, err := ParseDelete(r)
		if err == nil {
			each(path, position)
		}
		return err
	})
	if _, fromStore := errors.AsType[*store.ReadError](err); err != nil && !fromStore {
		return fault.Permanentf("", "a position delete file cannot be read: %w", err)
	}
	return err
}
