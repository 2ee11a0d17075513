package catalog

import (
	"context"
	"strconv"

	"github.com/apache/iceberg-go"
)

// Totals count the live files of a snapshot.
type Totals struct {
	// Records are the rows in the data files, whether or not delete files delete them.
	Records int64
	// Bytes is the size of the data files and the delete files.
	Bytes                            int64
	DataFiles, DeleteFiles           int64
	PositionDeletes, EqualityDeletes int64
}

// byKey gives each total under its key in a snapshot's summary.
func (t *Totals) byKey() map[string]*int64 {
	return map[string]*int64{
		"total-records": &t.Records, "total-files-size": &t.Bytes, "total-data-files": &t.DataFiles, "total-delete-files": &t.DeleteFiles,
		"total-position-deletes": &t.PositionDeletes, "total-equality-deletes": &t.EqualityDeletes,
	}
}

// TotalsOf sums up files.
func TotalsOf(files []File) (t Totals) {
	for _, file := range files {
		t.Bytes += file.FileSizeBytes()
		switch file.ContentType() {
		case iceberg.EntryContentData:
			t.DataFiles++
			t.Records += file.Count()
		case iceberg.EntryContentPosDeletes:
			t.DeleteFiles++
			t.PositionDeletes += file.Count()
		case iceberg.EntryContentEqDeletes:
			t.DeleteFiles++
			t.EqualityDeletes += file.Count()
		}
	}
	return t
}

// Plus returns the sums of two totals.
func (t Totals) Plus(other Totals) Totals { return t.plusTimes(other, 1) }

// Minus returns the differences of two totals.
func (t Totals) Minus(other Totals) Totals { return t.plusTimes(other, -1) }

func (t Totals) plusTimes(other Totals, times int64) Totals {
	t.Records += times * other.Records
	t.Bytes += times * other.Bytes
	t.DataFiles += times * other.DataFiles
	t.DeleteFiles += times * other.DeleteFiles
	t.PositionDeletes += times * other.PositionDeletes
	t.EqualityDeletes += times * other.EqualityDeletes
	return t
}

// Totals returns those that the summary states, and whether it states them all. Iceberg requires none.
func (s Summary) Totals() (t Totals, stated bool) {
	for key, total := range t.byKey() {
		n, err := strconv.ParseInt(s[key], 10, 64)
		if err != nil || n < 0 {
			return Totals{}, false
		}
		*total = n
	}
	return t, true
}

// SetTotals states the totals in the summary.
func (s Summary) SetTotals(t Totals) {
	for key, total := range t.byKey() {
		s[key] = strconv.FormatInt(*total, 10)
	}
}

// Totals returns those of a snapshot, which may be nil. They come from its summary if that agrees with its
// manifest list, and are counted from its manifests if the summary lacks them or has them wrong.
func (t *Table) Totals(ctx context.Context, snapshot *Snapshot) (Totals, error) {
	manifests, err := t.Manifests(ctx, snapshot)
	if err != nil {
		return Totals{}, err
	}
	if totals, stated := snapshot.Summary().Totals(); stated && totals.agreeWith(manifests) {
		return totals, nil
	}
	files, err := t.LiveFiles(ctx, snapshot)
	return TotalsOf(files), err
}

// agreeWith compares the totals that a manifest list also has.
func (t *Totals) agreeWith(manifests []iceberg.ManifestFile) bool {
	var listed Totals
	for _, manifest := range manifests {
		files := int64(manifest.AddedDataFiles()) + int64(manifest.ExistingDataFiles())
		if manifest.ManifestContent() == iceberg.ManifestContentData {
			listed.DataFiles += files
			listed.Records += manifest.AddedRows() + manifest.ExistingRows()
		} else {
			listed.DeleteFiles += files
		}
	}
	return listed.Records == t.Records && listed.DataFiles == t.DataFiles && listed.DeleteFiles == t.DeleteFiles
}

// MayHaveRows is false only if the metadata shows that the table has no data file.
func (m *Metadata) MayHaveRows() bool {
	current := m.Current()
	return current != nil && current.Summary()["total-data-files"] != "0"
}
