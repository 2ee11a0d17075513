package row

import (
	"encoding/binary"
	"math"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// AppendSortKey appends bytes that sort as the row does by the columns: ascending, nulls first.
func AppendSortKey(key []byte, root *schema.Field, columns []schema.Path, r []byte) []byte {
	for _, path := range columns {
		if at := Seek(root, r, path); at < 0 {
			key = append(key, 0)
		} else {
			key = AppendSortValue(key, path.Last().Kind, r[at:])
		}
	}
	return key
}

// AppendSortValue is AppendSortKey for the one value at the start of r.
func AppendSortValue(key []byte, kind schema.Kind, r []byte) []byte {
	key = append(key, 1)
	if kind.IsWord() {
		word, _ := Word(r, 0)
		if (kind == schema.Float || kind == schema.Double) && int64(word) < 0 {
			word ^= math.MaxInt64
		}
		return binary.BigEndian.AppendUint64(key, word^1<<63)
	}
	value, _ := Bytes(r, 0)
	if kind == schema.Decimal {
		return append(append(key, value[0]^0x80), value[1:]...)
	}
	// The end mark must sort below any content, so a zero byte is written as two.
	for _, b := range value {
		key = append(key, b)
		if b == 0 {
			key = append(key, 1)
		}
	}
	return append(key, 0, 0)
}
