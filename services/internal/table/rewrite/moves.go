package rewrite

import (
	"math/bits"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Moves says where rewrites have put the rows of the files that they read. It takes two bits of memory for each row.
// Once the rewrites have ended, it is safe for concurrent use. Its zero value is empty, and it must be closed.
type Moves struct {
	// Inputs are the data files that were read, and Outputs those that were written.
	Inputs  []*Input
	Outputs []catalog.File

	groups []*movedGroup
}

// Input is a data file that was rewritten.
type Input struct {
	File catalog.File

	group *movedGroup
	// kept are the rows that the rewrite took.
	kept scan.Bitmap
	// keptBefore has, for each word of kept, how many of the group's rows were taken before it.
	keptBefore []int64
}

// movedGroup is files that were read one after another, and whose rows were written to outputs of their own.
type movedGroup struct {
	inputs []*Input
	// taken counts the rows that the inputs have given.
	taken int64
	// order is nil if the rows were written as they were read.
	order *permutation
	// firstOutput is the index in Moves.Outputs of the group's first output. ends has, for each of its outputs, how many
	// rows were written up to its end.
	firstOutput int
	ends        []int64
}

// Find returns where the row at a position has gone: an index of Moves.Outputs, and a position in that file.
// It reports false if the rewrite left the row out.
func (in *Input) Find(position int64) (output int, moved int64, ok bool) {
	if !in.kept.Has(position) {
		return 0, 0, false
	}
	word := position >> 6
	earlierInWord := in.kept[word] & (1<<(position&63) - 1)
	moved = in.keptBefore[word] + int64(bits.OnesCount64(earlierInWord))

	group := in.group
	if group.order != nil {
		moved = group.order.get(moved)
	}
	output, _ = slices.BinarySearch(group.ends, moved+1)
	if output > 0 {
		moved -= group.ends[output-1]
	}
	return group.firstOutput + output, moved, true
}

// Close frees the scratch space. Nothing may be found afterwards.
func (m *Moves) Close() {
	closeGroups(m.groups)
	m.groups = nil
}

func closeGroups(groups []*movedGroup) {
	for _, group := range groups {
		group.order.close()
	}
}

// add takes the groups of a rewrite that has ended well, and its new files.
func (m *Moves) add(groups []*movedGroup, outputs []catalog.File) {
	for _, group := range groups {
		group.firstOutput += len(m.Outputs)
		m.Inputs = append(m.Inputs, group.inputs...)
	}
	m.groups = append(m.groups, groups...)
	m.Outputs = append(m.Outputs, outputs...)
}

// addInput records a file that has been read, and the rows that were taken from it.
func (g *movedGroup) addInput(file catalog.File, kept scan.Bitmap) {
	input := &Input{File: file, group: g, kept: kept, keptBefore: make([]int64, len(kept))}
	for i, word := range kept {
		input.keptBefore[i] = g.taken
		g.taken += int64(bits.OnesCount64(word))
	}
	g.inputs = append(g.inputs, input)
}

// setOutputs records the group's files. They follow so many others of the same rewrite.
func (g *movedGroup) setOutputs(first int, outputs []catalog.File) {
	g.firstOutput = first
	var rows int64
	for _, file := range outputs {
		rows += file.Count()
		g.ends = append(g.ends, rows)
	}
}
