package rejects

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Position is where a reject is: the sequence number of its commit, and its index in that commit's file.
type Position struct {
	Commit int64
	Index  int
}

// End is past every reject.
var End = Position{Commit: math.MaxInt64}

func (p Position) String() string { return fmt.Sprintf("%d-%d", p.Commit, p.Index) }

// ParsePosition reads what String gives.
func ParsePosition(text string) (Position, error) {
	commitText, indexText, _ := strings.Cut(text, "-")
	sequence, sequenceErr := strconv.ParseUint(commitText, 10, 63)
	index, indexErr := strconv.ParseUint(indexText, 10, 31)
	if sequenceErr != nil || indexErr != nil {
		return Position{}, fmt.Errorf("%q is not the position of a reject, such as 12-0", text)
	}
	return Position{Commit: int64(sequence), Index: int(index)}, nil
}

// The bounds on the work for one page. It goes back through the history in stretches, each four times as long as the last.
const (
	firstStretch   = 20
	longestStretch = 25_000
	mostFiles      = 100
)

// Page is some of a table's rejects, newest first.
type Page[T any] struct {
	Items []T
	// Older is what the next page comes before, and nil on the last page. A page that has reached the bounds on its
	// work has an Older even if it has no item.
	Older *Position
	// Expired is set if the page ends where the older rejects have expired.
	Expired bool
}

// Browse returns up to most rejects from before a position. The page holds what keep makes of each, so that no more
// than one whole body of a large file is in memory.
func Browse[T any](ctx context.Context, table *catalog.Table, before Position, most int, keep func(Position, Reject) T) (Page[T], error) {
	state, err := commit.StateOf(table)
	if err != nil {
		return Page[T]{}, err
	}
	b := browser[T]{table: table, state: state, most: most, keep: keep, before: before}
	if before.Commit > table.LastSequence {
		b.before = Position{Commit: table.LastSequence + 1}
	}
	for length := int64(firstStretch); length <= longestStretch && !b.isFull() && !b.isAtEnd; length *= 4 {
		if err := b.readStretch(ctx, length); err != nil {
			return Page[T]{}, err
		}
	}
	if !b.isAtEnd {
		b.page.Older = &b.before
	}
	return b.page, nil
}

// browser fills one page.
type browser[T any] struct {
	table *catalog.Table
	state commit.State
	most  int
	keep  func(Position, Reject) T

	page Page[T]
	// before is how far back the page has come.
	before    Position
	filesRead int
	// isAtEnd is set once no reject is left before that.
	isAtEnd bool
}

// committedFile is the reject file of the commit with a sequence number.
type committedFile struct {
	sequence int64
	name     string
}

func (b *browser[T]) isFull() bool { return len(b.page.Items) >= b.most || b.filesRead >= mostFiles }

// readStretch goes back by so many commits, or until the page is full.
func (b *browser[T]) readStretch(ctx context.Context, length int64) error {
	through := b.before.Commit
	if b.before.Index == 0 {
		through--
	}
	after := max(through-length, b.state.Retired)
	files, hasEarlier, err := b.filesBetween(ctx, after, through)
	if err != nil {
		return err
	}
	for _, file := range slices.Backward(files) {
		if b.isFull() {
			return nil
		}
		if err := b.readFile(ctx, file); err != nil {
			return err
		}
		if b.isAtEnd || b.before.Index > 0 {
			return nil
		}
	}
	b.before = Position{Commit: after + 1}
	b.isAtEnd = !hasEarlier
	return nil
}

// filesBetween lists the reject files of some commits, oldest first, and reports whether earlier commits may have any.
func (b *browser[T]) filesBetween(ctx context.Context, after, through int64) (files []committedFile, hasEarlier bool, err error) {
	hasEarlier = after > b.state.Retired
	err = b.table.History(ctx, after, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if snapshot.Sequence > through {
			return false, nil
		}
		// Each of lakemill's commits counts the table's rejects so far. If those are all its own, none is earlier.
		summary := snapshot.Summary()
		if summary[commit.SummaryOrigin] != "" && summary.Int(commit.SummaryAllRejected) <= summary.Int(commit.SummaryRejected) {
			hasEarlier = false
		}
		if name := fileName(snapshot, b.state); name != "" {
			files = append(files, committedFile{sequence: snapshot.Sequence, name: name})
		}
		return snapshot.Sequence < through, nil
	})
	return files, hasEarlier, err
}

// readFile adds the last rejects of a file that the page has not passed yet, as far as it has room.
func (b *browser[T]) readFile(ctx context.Context, committed committedFile) error {
	b.filesRead++
	file, found, err := read(ctx, b.table, committed.name)
	if err != nil {
		return err
	}
	if !found {
		// Files expire in the order of their age.
		b.page.Expired = true
		b.isAtEnd = true
		return nil
	}
	end, err := file.count()
	if err != nil {
		return err
	}
	if committed.sequence == b.before.Commit {
		end = min(end, b.before.Index)
	}
	first := max(end-(b.most-len(b.page.Items)), 0)

	var items []T
	err = file.eachBetween(first, end, func(reject Reject) error {
		position := Position{Commit: committed.sequence, Index: first + len(items)}
		items = append(items, b.keep(position, reject))
		return nil
	})
	slices.Reverse(items)
	b.page.Items = append(b.page.Items, items...)
	b.before = Position{Commit: committed.sequence, Index: first}
	return err
}

// At returns the reject at a position, or nil if there is none, or no longer.
func At(ctx context.Context, table *catalog.Table, position Position) (*Reject, error) {
	isWanted := func(found Position, reject Reject) *Reject {
		if found != position {
			return nil
		}
		return &reject
	}
	page, err := Browse(ctx, table, Position{Commit: position.Commit, Index: position.Index + 1}, 1, isWanted)
	if err != nil || len(page.Items) == 0 {
		return nil, err
	}
	return page.Items[0], nil
}
