package commit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// PublishedFiles says, by a file's key, how much of it `publish --once` has brought into the table. The package once
// gives it its meaning.
type PublishedFiles map[string]PublishedFile

// PublishedFile is the part of one file that is in the table or its rejects.
type PublishedFile struct {
	// Name is a hash of the file's path.
	Name string `json:"name"`
	// Runs follow each other with no gap, from the file's first event on.
	Runs []PublishedRun `json:"runs"`
}

// PublishedRun is the events of a file that one run of the command has sent.
type PublishedRun struct {
	ID string `json:"id"`
	// End counts the file's events up to the run's last, and Digest is a hash of them all.
	End    int64  `json:"end"`
	Digest string `json:"digest"`
}

// Published is a table's ledger of files. It is part of State, and so changes together with the rows.
type Published struct {
	// Pages name records of PublishedFiles in PublishedFolder, so that the metadata stays small. They never change. A later
	// page overrides an earlier one, and Recent overrides them all.
	Pages  []string       `json:"pages,omitempty"`
	Recent PublishedFiles `json:"recent,omitempty"`
}

// with returns the ledger after a change. A change that has pages has put all that was recent into them.
func (p Published) with(change Published) Published {
	if len(change.Pages) > 0 {
		return Published{Pages: slices.Concat(p.Pages, change.Pages)}
	}
	if len(change.Recent) == 0 {
		return p
	}
	recent := PublishedFiles{}
	maps.Copy(recent, p.Recent)
	maps.Copy(recent, change.Recent)
	return Published{Pages: p.Pages, Recent: recent}
}

// PublishedFolder is where the pages of a table's ledger lie.
func PublishedFolder(table events.Table) string {
	return "_lakemill/published/" + catalog.Folder(table)
}

// PageName names one of the write's pages of the ledger.
func (w *Write) PageName(number int) string { return fmt.Sprintf("%s%d.json", w.Name(), number) }
