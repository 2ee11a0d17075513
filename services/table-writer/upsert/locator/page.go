package locator

import "encoding/binary"

// pageRows is how many row numbers share a page. A lookup decodes a whole page.
const pageRows = 1024

// place is where a row is. The file number 0 stands for no row.
type place struct {
	file     uint64
	position int64
}

// page has the places of pageRows consecutive row numbers.
type page [pageRows]place

// pageOf returns the number of a row's page, and the row's index in it.
func pageOf(row Row) (number uint64, slot int) { return uint64(row) / pageRows, int(row % pageRows) }

// appendTo appends each row as the differences of its slot, file and position from those of the row before, which are
// as a rule three bytes. It appends nothing for a page with no row.
func (p *page) appendTo(data []byte) []byte {
	var previous place
	previousSlot := 0
	for slot, at := range p {
		if at.file == 0 {
			continue
		}
		data = binary.AppendVarint(data, int64(slot-previousSlot))
		data = binary.AppendVarint(data, int64(at.file-previous.file))
		data = binary.AppendVarint(data, at.position-previous.position)
		previous = at
		previousSlot = slot
	}
	return data
}

// decode undoes appendTo.
func (p *page) decode(data []byte) {
	*p = page{}
	next := func() int64 {
		difference, size := binary.Varint(data)
		data = data[size:]
		return difference
	}
	var at place
	var slot int64
	for len(data) > 0 {
		slot += next()
		at.file += uint64(next())
		at.position += next()
		p[slot] = at
	}
}

// numberKey is the key of a page or a file in its map. Such keys sort as their numbers do.
func numberKey(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

// appendPageList appends page numbers that are in order.
func appendPageList(data []byte, numbers []uint64) []byte {
	var previous uint64
	for _, number := range numbers {
		data = binary.AppendUvarint(data, number-previous)
		previous = number
	}
	return data
}

// parsePageList undoes appendPageList, and appends to numbers.
func parsePageList(numbers []uint64, data []byte) []uint64 {
	var number uint64
	for len(data) > 0 {
		difference, size := binary.Uvarint(data)
		data = data[size:]
		number += difference
		numbers = append(numbers, number)
	}
	return numbers
}
