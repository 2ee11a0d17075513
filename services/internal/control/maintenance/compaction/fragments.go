package compaction

import (
	"cmp"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// This file chooses the fragments of a minor compaction, as pure functions.
//
// A merge takes the smallest fragments, and leaves out those that are much larger than the rest. So each merge makes a
// row's file several times as large. Both how often a row is rewritten and how many fragments a partition keeps grow only
// with the logarithm of the number of commits.

// negligibleBytes is the size up to which a fragment joins any merge. The merge's own commit writes more than that.
const negligibleBytes = 16 << 10

// fragmentLimit is the size up to which a file is a fragment.
func fragmentLimit(m settings.Maintenance) int64 { return m.TargetSize / m.FragmentRatio }

// fragmentsToMerge returns the fragments of one partition that are due, by their places among the files.
func fragmentsToMerge(files []Candidate, m settings.Maintenance, o Occasion) map[int]bool {
	var places []int
	for i, f := range files {
		if f.Bytes <= fragmentLimit(m) {
			places = append(places, i)
		}
	}
	slices.SortStableFunc(places, func(a, b int) int { return cmp.Compare(files[a].Bytes, files[b].Bytes) })
	fragments := make([]Candidate, len(places))
	for i, place := range places {
		fragments[i] = files[place]
	}

	due := map[int]bool{}
	for _, place := range places[:countDue(fragments, m, o)] {
		due[place] = true
	}
	return due
}

// countDue returns how many of the fragments to merge, from the first. They are in order of size.
func countDue(fragments []Candidate, m settings.Maintenance, o Occasion) int {
	fewest := fewestWorthMerging(fragments)
	if fewest == 0 {
		return 0
	}
	if o.Asked {
		return len(fragments)
	}
	if count := countOfLikeSize(fragments, max(m.MinorCount, 2)); count >= max(m.MinorCount, fewest) {
		return count
	}
	if !passed(m.MinorInterval, o.SinceMinor) {
		return 0
	}
	if count := countOfLikeSize(fragments, 2); count >= fewest {
		return count
	}
	// After the interval two fragments of any size are enough. The exception is a large one that is being updated: its
	// deletes are folded, and it waits until enough of its rows are deleted.
	if fragments[fewest-1].Deleted > 0 {
		return 0
	}
	return fewest
}

// fewestWorthMerging returns how many of the first fragments it takes for a merge to change anything, or 0 if all are
// too few. That is two, or more if the first ones came out of one rewrite: merging those would give the same files.
func fewestWorthMerging(fragments []Candidate) int {
	for i := 1; i < len(fragments); i++ {
		if !fragments[i].sameRewrite(fragments[0]) {
			return i + 1
		}
	}
	return 0
}

// countOfLikeSize returns the most fragments, from the first, of which the largest is worth rewriting for the others.
// The fragments are in order of size, and width is how many a merge is meant to take.
//
// A fragment that a rewrite made is worth it once the smaller ones add up to half of what width-1 of its own size would.
// A writer's files differ in size as its batches do, so for one of those, half of its own size is enough.
func countOfLikeSize(fragments []Candidate, width int) (count int) {
	var smallerBytes int64
	for i, f := range fragments {
		peers := int64(width - 1)
		if f.Rewrite == "" {
			peers = 1
		}
		if f.Bytes <= negligibleBytes || f.Bytes <= 2*smallerBytes/peers {
			count = i + 1
		}
		smallerBytes += f.Bytes
	}
	return count
}
