package terminal

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/events"
)

func TestTextFromUsersCannotSteerTheTerminal(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\n\t\u202eø`, printable("a\x1b[2J\n\t\u202eø"))
}

func TestShortenCountsCharacters(t *testing.T) {
	assert.Equal(t, "æøå", Shorten("æøå", 3))
	assert.Equal(t, "æø…", Shorten("æøåæ", 3))
}

func TestACommitIsToldByWhatItDid(t *testing.T) {
	appended := events.Commit{Operation: "append", AddedRows: 1200, AddedFiles: 1, Rejected: 2}
	assert.Equal(t, "1,200 rows in 1 file, 2 rejected", CommitText(appended))
	rewritten := events.Commit{Operation: "replace", AddedFiles: 1, RemovedFiles: 5, Origin: events.OriginOutside}
	assert.Equal(t, "5 files rewritten as 1, by an engine", CommitText(rewritten))
	retyped := events.Commit{Operation: "overwrite", AddedFiles: 2, RemovedFiles: 2}
	assert.Equal(t, "2 files rewritten as 2", CommitText(retyped))
	emptied := events.Commit{Operation: "delete", RemovedFiles: 3, Origin: events.OriginOutside}
	assert.Equal(t, "3 files removed, by an engine", CommitText(emptied))
	assert.Equal(t, "no rows, 1 rejected", CommitText(events.Commit{Operation: "append", Rejected: 1}))
}
