// Package dataexpiry picks the rows of a table that have outlived their retention time, by the rules of Apache Amoro's
// data-expire keys. Package removal takes them out.
//
// A value has expired if it is at or before the cutoff. A row with a null always stays. So does one in a file that is read
// whose text is no time, or whose milliseconds look like seconds.
package dataexpiry

import (
	"context"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Level is the unit whose expired rows go only once it has no value that is newer.
type Level string

// The levels.
const (
	Partition Level = "partition"
	File      Level = "file"
	Row       Level = "row"
)

// Options are a table's settings of data expiry.
type Options struct {
	Enabled   bool
	Field     string
	Retention time.Duration
	Level     Level
	// Pattern is for a text field. Seconds is for a long, which otherwise counts milliseconds.
	Pattern *Pattern
	Seconds bool
	// FromNow counts the retention time back from the clock. Otherwise it counts from the table's last write.
	FromNow bool
}

// Column returns the field among a table's columns, or says why rows cannot expire by it.
func (o Options) Column(columns *schema.Field) (schema.Path, error) {
	refusal := func(format string, args ...any) error {
		const lead = "in place of COLUMN, put one of type timestamp, timestamptz, date, long or string"
		return advice.Setting(fmt.Errorf(format, args...), lead, "data-expire.field=COLUMN")
	}
	path := columns.Find(o.Field)
	if path == nil {
		return nil, refusal("no row expires, since there is no column %s", o.Field)
	}
	if path.Repeated() {
		return nil, refusal("no row can expire by %s, which is inside a list or a map", o.Field)
	}
	switch path.Last().Kind {
	case schema.Timestamp, schema.TimestampTz, schema.Date, schema.Long, schema.String:
		return path, nil
	}
	return nil, refusal("no row can expire by %s, which is of type %s", o.Field, path.Last().TypeName())
}

// Cutoff is the newest time that has expired. It is zero if the retention time counts from a write, and there has been none.
func (o Options) Cutoff(ctx context.Context, head *catalog.Table, now time.Time) (time.Time, error) {
	if o.FromNow {
		return now.Add(-o.Retention), nil
	}
	written, err := lastWrite(ctx, head)
	if err != nil || written.IsZero() {
		return time.Time{}, err
	}
	return written.Add(-o.Retention), nil
}

// lastWrite is the time of the newest commit that is not maintenance, or zero. It goes back through the archive in
// steps that double.
func lastWrite(ctx context.Context, head *catalog.Table) (last time.Time, err error) {
	note := func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		summary := snapshot.Summary()
		isUpkeep := summary[commit.SummaryOrigin] == string(events.OriginUpkeep) || summary["operation"] == commit.Replace
		if !isUpkeep && summary[commit.SummaryBranch] == "" {
			last = snapshot.Time()
		}
		return true, nil
	}
	for span := int64(1); ; span *= 2 {
		after := max(head.LastSequence-span, 0)
		if err := head.History(ctx, after, note); err != nil {
			return time.Time{}, err
		}
		if !last.IsZero() || after == 0 {
			return last, nil
		}
	}
}
