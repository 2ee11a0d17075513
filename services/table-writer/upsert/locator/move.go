package locator

import (
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/table/rewrite"
)

// pagesAtOnce bounds how many pages are in memory while they are rewritten.
const pagesAtOnce = 256

// CanFollow reports whether the locator knows every file that a rewrite has read.
func (l *Locator) CanFollow(moves *rewrite.Moves) bool {
	return !slices.ContainsFunc(moves.Inputs, func(input *rewrite.Input) bool { return !l.Knows(input.File.FilePath()) })
}

// Follow gives the rows of a rewrite their new places, and forgets the old files and the rows that were left out.
// It needs CanFollow.
func (l *Locator) Follow(moves *rewrite.Moves) error {
	inputs := map[uint64]*rewrite.Input{}
	for _, input := range moves.Inputs {
		inputs[l.numberOf[input.File.FilePath()]] = input
	}
	firstOutput := l.state.Files + 1
	l.state.Files += uint64(len(moves.Outputs))

	pagesOfOutput := make([][]uint64, len(moves.Outputs))
	// Neighbours are mostly of one file, which spares a lookup.
	var inputNumber uint64
	var input *rewrite.Input
	err := l.replaceFiles(slices.Collect(maps.Keys(inputs)), func(pageNumber uint64, at place) place {
		if at.file != inputNumber {
			inputNumber = at.file
			input = inputs[at.file]
		}
		if input == nil {
			return at
		}
		output, position, kept := input.Find(at.position)
		if !kept {
			return place{}
		}
		if pages := pagesOfOutput[output]; len(pages) == 0 || pages[len(pages)-1] != pageNumber {
			pagesOfOutput[output] = append(pages, pageNumber)
		}
		return place{file: firstOutput + uint64(output), position: position}
	})
	if err != nil {
		return err
	}

	for i, output := range moves.Outputs {
		if err := l.register(firstOutput+uint64(i), output.FilePath(), pagesOfOutput[i]); err != nil {
			return err
		}
	}
	return nil
}

// Gone returns the paths of the known files that are not live.
func (l *Locator) Gone(isLive func(path string) bool) (paths []string) {
	for path := range l.numberOf {
		if !isLive(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Forget drops known files with their rows.
func (l *Locator) Forget(paths []string) error {
	files := map[uint64]bool{}
	for _, path := range paths {
		files[l.numberOf[path]] = true
	}
	return l.replaceFiles(slices.Collect(maps.Keys(files)), func(_ uint64, at place) place {
		// A number that is not given out is from a Follow that a crash cut short.
		if files[at.file] || at.file > l.state.Files {
			return place{}
		}
		return at
	})
}

// replaceFiles rewrites the pages that have rows of some files, in order, and then forgets those files. move gets every
// row of these pages, and returns its new place.
func (l *Locator) replaceFiles(files []uint64, move func(pageNumber uint64, at place) place) error {
	slices.Sort(files)
	var pages []uint64
	keyOf := func(i int) []byte { return numberKey(files[i]) }
	if err := l.maps.PageLists.Lookup(len(files), keyOf, func(_ int, list []byte) { pages = parsePageList(pages, list) }); err != nil {
		return err
	}
	slices.Sort(pages)
	for chunk := range slices.Chunk(slices.Compact(pages), pagesAtOnce) {
		if err := l.rewritePages(chunk, move); err != nil {
			return err
		}
	}

	for _, file := range files {
		delete(l.numberOf, l.pathOf[file])
		delete(l.pathOf, file)
		if err := l.maps.Paths.Set(numberKey(file), nil); err != nil {
			return err
		}
		if err := l.maps.PageLists.Set(numberKey(file), nil); err != nil {
			return err
		}
	}
	return nil
}

func (l *Locator) rewritePages(numbers []uint64, move func(pageNumber uint64, at place) place) error {
	stored := make([][]byte, len(numbers))
	if err := l.readPages(numbers, func(i int, data []byte) { stored[i] = slices.Clone(data) }); err != nil {
		return err
	}
	var current page
	for i, number := range numbers {
		current.decode(stored[i])
		for slot, at := range current {
			if at.file != 0 {
				current[slot] = move(number, at)
			}
		}
		if err := l.writePage(number, &current); err != nil {
			return err
		}
	}
	return nil
}
