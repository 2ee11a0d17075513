package row

import (
	"encoding/binary"
	"math"

	"github.com/lakemill/lakemill/services/internal/schema"
)

// AppendSortKey appends bytes that sort as the row does by the columns: ascending, nulls first.
func AppendSortKey(key []byte, root *schema.Field, columns []schema.Path, r []byte) []byte {
	for _, path := range columns {
		at, kind := Seek(root, r, path), path.Last().Kind
		if at < 0 {
			key = append(key, 0)
			continue
		}
		key = append(key, 1)
		if kind.IsWord() {
			word, _ := Word(r, at)
			if (kind == schema.Float || kind == schema.Double) && int64(word) < 0 {
				word ^= math.MaxInt64
			}
			key = binary.BigEndian.AppendUint64(key, word^1<<63)
			continue
		}
		value, _ := Bytes(r, at)
		if kind == schema.Decimal {
			key = append(append(key, value[0]^0x80), value[1:]...)
			continue
		}
		// The end mark must sort below any content, so a zero byte is spelled as two.
		for _, b := range value {
			if key = append(key, b); b == 0 {
				key = append(key, 1)
			}
		}
		key = append(key, 0, 0)
	}
	return key
}
