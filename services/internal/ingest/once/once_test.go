package once

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func digestAt(events int64) string {
	if events == 0 {
		return ""
	}
	return fmt.Sprint("digest", events)
}

// taken gives a stream's pieces to a ledger, and returns the events that land.
func taken(ledger Ledger, stream []Piece) (events []int64) {
	for _, piece := range stream {
		if !ledger.Takes(piece) {
			continue
		}
		ledger.Add(piece)
		for event := piece.From; event < piece.To; event++ {
			events = append(events, event)
		}
	}
	return events
}

func TestRunsThatRaceAndLoseMessagesLandEachEventOnce(t *testing.T) {
	const size = 40
	for seed := range uint64(300) {
		dice := rand.New(rand.NewPCG(seed, 0))
		ledger := Ledger{}
		var stream []Piece
		var landed []int64
		var runs [3]Piece
		for step := 0; ledger.Last("f").End < size; step++ {
			run := &runs[dice.IntN(len(runs))]
			run.Starts = run.Run == "" || run.To == size || dice.IntN(8) == 0
			run.From = run.To
			if run.Starts {
				*run = Piece{File: "f", Run: fmt.Sprint(step), Starts: true, From: max(ledger.Last("f").End-dice.Int64N(2), 0)}
			}
			run.To = min(run.From+1+dice.Int64N(3), size)
			run.Before = digestAt(run.From)
			run.After = digestAt(run.To)
			if isLost := dice.IntN(10) == 0; !isLost {
				stream = append(stream, *run)
				landed = append(landed, taken(ledger, []Piece{*run})...)
			}
		}

		require.Len(t, landed, size, "seed %d", seed)
		require.IsIncreasing(t, landed, "seed %d", seed)
		require.Empty(t, taken(ledger, stream), "sent again, with seed %d", seed)
		require.Equal(t, landed, taken(Ledger{}, stream), "after a rewind, with seed %d", seed)
	}
}

func TestAPieceOfOtherContentIsNotTaken(t *testing.T) {
	ledger := Ledger{}
	ledger.Add(Piece{File: "f", Run: "a", Starts: true, To: 2, After: "one"})
	require.True(t, ledger.Takes(Piece{File: "f", Run: "b", Starts: true, From: 2, To: 3, Before: "one"}))
	require.False(t, ledger.Takes(Piece{File: "f", Run: "b", Starts: true, From: 2, To: 3, Before: "other"}))
}

func TestPagesHoldAllThatWasRecent(t *testing.T) {
	stored := commit.Published{Recent: commit.PublishedFiles{"old": {}}}
	changed := commit.PublishedFiles{"new": {}}
	require.Empty(t, Paginate(stored, changed))
	for i := range filesPerPage {
		changed[fmt.Sprint(i)] = commit.PublishedFile{}
	}
	pages := Paginate(stored, changed)
	require.Len(t, pages, 2)
	require.Len(t, pages[0], filesPerPage)
	require.Equal(t, commit.PublishedFiles{"new": {}, "old": {}}, pages[1])
}
