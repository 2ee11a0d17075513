package rewrite

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
)

// sortMemory is how many bytes of keys and rows are sorted at once.
const sortMemory = 32 << 20

// sorter is a stable merge sort that keeps one run in memory and the others in scratch files.
type sorter struct {
	scratch  string
	runBytes int
	// data and items are the run in memory, and runs those that were spilled.
	data  []byte
	items []sortItem
	runs  []*spool
}

// sortItem is a key at data[start:split], and its row up to end.
type sortItem struct{ start, split, end uint32 }

// sortItemBytes is the size of a sortItem.
const sortItemBytes = 12

func (s *sorter) add(key, r []byte) error {
	start := len(s.data)
	s.data = append(s.data, key...)
	s.data = append(s.data, r...)
	s.items = append(s.items, sortItem{uint32(start), uint32(start + len(key)), uint32(len(s.data))})
	if len(s.data)+sortItemBytes*len(s.items) >= s.runBytes {
		return s.spill()
	}
	return nil
}

func (s *sorter) sort() {
	slices.SortFunc(s.items, func(a, b sortItem) int {
		return cmp.Or(bytes.Compare(s.data[a.start:a.split], s.data[b.start:b.split]), cmp.Compare(a.start, b.start))
	})
}

// spill sorts the run in memory, and moves it to a scratch file.
func (s *sorter) spill() error {
	s.sort()
	run, err := newSpool(s.scratch)
	if err != nil {
		return err
	}
	s.runs = append(s.runs, run)
	var record []byte
	for _, item := range s.items {
		record = row.AppendBytes(record[:0], s.data[item.start:item.split])
		record = row.AppendBytes(record, s.data[item.split:item.end])
		if _, err := run.Write(record); err != nil {
			return err
		}
	}
	s.data = s.data[:0]
	s.items = s.items[:0]
	return run.end()
}

// drain calls each with the rows in order.
func (s *sorter) drain(ctx context.Context, each func([]byte) error) error {
	if len(s.runs) == 0 {
		s.sort()
		for _, item := range s.items {
			if err := each(s.data[item.split:item.end]); err != nil {
				return err
			}
		}
		return nil
	}

	if err := s.spill(); err != nil {
		return err
	}
	// The memory of the run goes to the read buffers.
	s.data = nil
	s.items = nil
	return s.merge(ctx, each)
}

// merge calls each with the rows of all spilled runs, in order.
func (s *sorter) merge(ctx context.Context, each func([]byte) error) error {
	bufferBytes := min(max(s.runBytes/len(s.runs), 4<<10), 256<<10)
	var heads runHeads
	for i, run := range s.runs {
		head := &runHead{order: i, in: bufio.NewReaderSize(run.content(), bufferBytes)}
		err := head.advance()
		if errors.Is(err, io.EOF) {
			continue
		}
		if err != nil {
			return scratchError(err)
		}
		heads = append(heads, head)
	}

	heap.Init(&heads)
	for len(heads) > 0 && ctx.Err() == nil {
		if err := each(heads[0].row); err != nil {
			return err
		}
		err := heads[0].advance()
		switch {
		case err == nil:
			heap.Fix(&heads, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&heads)
		default:
			return scratchError(err)
		}
	}
	return ctx.Err()
}

func (s *sorter) close() {
	for _, run := range s.runs {
		run.close()
	}
}

// runHead is the next row of a run.
type runHead struct {
	order    int
	in       *bufio.Reader
	key, row []byte
}

// advance reads the run's next key and row. It returns io.EOF at the run's end.
func (h *runHead) advance() (err error) {
	h.key, err = h.read(h.key)
	if err != nil {
		return err
	}
	h.row, err = h.read(h.row)
	return err
}

func (h *runHead) read(buffer []byte) ([]byte, error) {
	length, err := binary.ReadUvarint(h.in)
	if err != nil {
		return nil, err
	}
	buffer = slices.Grow(buffer[:0], int(length))[:length]
	_, err = io.ReadFull(h.in, buffer)
	return buffer, err
}

// runHeads is a heap by key. Of equal keys the earlier run's comes first, which keeps the sort stable.
type runHeads []*runHead

func (h runHeads) Len() int      { return len(h) }
func (h runHeads) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h runHeads) Less(i, j int) bool {
	return cmp.Or(bytes.Compare(h[i].key, h[j].key), h[i].order-h[j].order) < 0
}
func (h *runHeads) Push(head any) { *h = append(*h, head.(*runHead)) }
func (h *runHeads) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
