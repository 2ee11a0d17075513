// Package once lets a file be published any number of times, with each of its events in the table once.
//
// Each message of `publish --once` is a Piece: it says which of a file's events it holds. The table has a Ledger of how
// far each file has come, which commits together with the rows. The writer takes a piece only if it continues its file
// there, and drops any other. The publisher starts where the ledger ends, and at its own end looks whether the ledger has
// followed. So nothing rests on the publisher's machine, on the bus, or on two runs knowing of each other.
package once

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Header carries a Piece as JSON. It counts only on a table's plain ingest subject, whose messages have one order.
const Header = events.OnceHeader

// Key names a file in the ledger. A file is known by its events, and not by its path: its key has the digest of its first
// event. Files that begin alike and then differ get a rising number.
func Key(firstDigest string, number int) string { return fmt.Sprint(firstDigest, ".", number) }

// FirstDigest returns that part of a key.
func FirstDigest(key string) string {
	digest, _, _ := strings.Cut(key, ".")
	return digest
}

// Piece says which events a message holds.
type Piece struct {
	// File is the file's key in the ledger, and Name a hash of its path.
	File string `json:"file"`
	Name string `json:"name"`
	// Run names one pass of the publisher over its files. Starts is set on the first piece that it sends of this one.
	Run    string `json:"run"`
	Starts bool   `json:"starts,omitempty"`
	// Alike is set together with Starts, and is Ledger.Alike as the publisher had it when it chose the key.
	Alike string `json:"alike,omitempty"`
	// From and To count the file's events before the piece, and up to its end. Before and After are their digests.
	From   int64  `json:"from"`
	To     int64  `json:"to"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// ParsePiece reads the value of Header.
func ParsePiece(text string) (Piece, error) {
	const longest = 512
	var p Piece
	if len(text) > longest || json.Unmarshal([]byte(text), &p) != nil || p.File == "" || p.Run == "" || p.From < 0 || p.To <= p.From {
		return p, errors.New("the header " + Header + " is not as `lakemill publish --once` writes it")
	}
	return p, nil
}

// String is the value of Header.
func (p Piece) String() string {
	text, _ := json.Marshal(p) // strings and numbers always encode
	return string(text)
}

// Ledger is all that a table has of each file.
type Ledger commit.PublishedFiles

// Last returns the run that a file has ended with so far. It is empty for a file that the ledger lacks.
func (l Ledger) Last(file string) commit.PublishedRun {
	runs := l[file].Runs
	if len(runs) == 0 {
		return commit.PublishedRun{}
	}
	return runs[len(runs)-1]
}

// Takes reports whether a piece's events belong in the table. A rewind takes the ledger back with the rows, so the same
// pieces are then taken again.
//
// A run that another has overtaken gets no further piece in, so two runs at once do not take turns. That keeps a file's
// list of runs short.
func (l Ledger) Takes(p Piece) bool {
	last := l.Last(p.File)
	switch {
	case p.From != last.End || p.Before != last.Digest:
		return false
	case p.Starts:
		// Another run may have given the same file another of these keys meanwhile.
		return p.Alike == l.Alike(p.File)
	}
	return p.Run == last.ID
}

// Alike is a hash of how far the other files have come that begin as this one does. It is "" if there are none.
func (l Ledger) Alike(file string) string {
	var others Digest
	for number := 0; ; number++ {
		key := Key(FirstDigest(file), number)
		if _, taken := l[key]; !taken {
			return others.String()
		}
		if key != file {
			others.Add([]byte(l.Last(key).Digest))
		}
	}
}

// Add records a piece that Takes has allowed. It does not change a PublishedFile that it has given out before.
func (l Ledger) Add(p Piece) {
	runs := slices.Clone(l[p.File].Runs)
	if l.Last(p.File).ID == p.Run {
		runs = runs[:len(runs)-1]
	}
	l[p.File] = commit.PublishedFile{Name: p.Name, Runs: append(runs, commit.PublishedRun{ID: p.Run, End: p.To, Digest: p.After})}
}
