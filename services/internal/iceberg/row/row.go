// Package row is the one form in which rows travel between decoders, files and commands: typed,
// sparse bytes that are read with a schema in hand. It is never stored.
//
//	struct  for each field that is not null, in schema order: uvarint(index+1), value; then 0
//	list    for each element: Null, or Present and a value; then End
//	map     for each entry: Null and a key, or Present, a key and a value; then End
//	word    8 bytes, little-endian: an integer, or the bits of a float64 for both float kinds
//	bytes   uvarint(length), content; a decimal is 16 bytes of big-endian two's complement
//
// A row stays valid when columns are appended to any struct, so a batch whose schema grows is
// decoded once, and each of its files still gets the final schema.
package row

import (
	"encoding/binary"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// The markers. End also closes a struct.
const (
	End byte = iota
	Null
	Present
)

// AppendTag starts the value of the struct's field with this index.
func AppendTag(dst []byte, index int) []byte { return appendCount(dst, index+1) }

func appendCount(dst []byte, n int) []byte {
	if n < 0x80 {
		return append(dst, byte(n))
	}
	return binary.AppendUvarint(dst, uint64(n))
}

// AppendWord appends a word.
func AppendWord(dst []byte, word uint64) []byte { return binary.LittleEndian.AppendUint64(dst, word) }

// AppendBytes appends a value of a bytes kind.
func AppendBytes(dst, value []byte) []byte { return append(appendCount(dst, len(value)), value...) }

// The readers below take the offset of what they read, and return the offset after it.

// Tag reads the index of a struct's next field, or -1 at its end.
func Tag(row []byte, at int) (index, next int) {
	index, next = count(row, at)
	return index - 1, next
}

// count reads a uvarint. It calls nothing, so that the readers can be inlined.
func count(row []byte, at int) (n, next int) {
	n = int(row[at])
	for shift := uint(7); row[at] >= 0x80; shift += 7 {
		at++
		n += (int(row[at]) - 1) << shift
	}
	return n, at + 1
}

// Word reads a word.
func Word(row []byte, at int) (uint64, int) { return binary.LittleEndian.Uint64(row[at:]), at + 8 }

// Bytes reads a value of a bytes kind.
func Bytes(row []byte, at int) ([]byte, int) {
	length, next := count(row, at)
	return row[next : next+length], next + length
}

// Skip passes over a value of f.
func Skip(f *schema.Field, row []byte, at int) int { return Visit(f, row, at, nil, nil) }

// Visit passes over a value of f, and calls found with the offset of each value of target in it.
func Visit(f *schema.Field, row []byte, at int, target *schema.Field, found func(at int)) int {
	if f == target {
		found(at)
	}
	switch {
	case f.Kind.IsWord():
		return at + 8
	case f.Kind.IsPrimitive():
		_, at = Bytes(row, at)
		return at
	case f.Kind == schema.Struct:
		for {
			var index int
			index, at = Tag(row, at)
			if index < 0 {
				return at
			}
			at = Visit(f.Children[index], row, at, target, found)
		}
	}
	for row[at] != End {
		marker := row[at]
		at++
		if f.Kind == schema.Map {
			at = Visit(f.Children[0], row, at, target, found)
		}
		if marker == Present {
			at = Visit(f.Children[len(f.Children)-1], row, at, target, found)
		}
	}
	return at + 1
}

// Seek returns the offset of the value at path, which leads through structs only, or -1 for null.
func Seek(root *schema.Field, row []byte, path schema.Path) int {
	at := 0
	parent := root
	for _, wanted := range path {
		for {
			var index int
			index, at = Tag(row, at)
			if index < 0 {
				return -1
			}
			if parent.Children[index] == wanted {
				break
			}
			at = Skip(parent.Children[index], row, at)
		}
		parent = wanted
	}
	return at
}

// Replace appends the struct at row[at] with another value at path, which leads through structs. A
// nil value is null. It also returns the offset after the struct.
func Replace(dst []byte, parent *schema.Field, row []byte, at int, path schema.Path, value []byte) ([]byte, int) {
	wanted := slices.Index(parent.Children, path[0])
	placed := false
	for {
		index, next := Tag(row, at)
		if !placed && (index < 0 || index >= wanted) {
			placed = true
			switch {
			case len(path) > 1 && index == wanted:
				dst, at = Replace(AppendTag(dst, wanted), path[0], row, next, path[1:], value)
				continue
			case len(path) > 1 && value != nil:
				dst, _ = Replace(AppendTag(dst, wanted), path[0], []byte{End}, 0, path[1:], value)
			case value != nil:
				dst = append(AppendTag(dst, wanted), value...)
			}
		}
		if index < 0 {
			return append(dst, End), next
		}
		end := Skip(parent.Children[index], row, next)
		if index != wanted {
			dst = append(dst, row[at:end]...)
		}
		at = end
	}
}
