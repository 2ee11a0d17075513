package digest

import (
	"fmt"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/table/drift"
)

// ChangeCapture is what a digest knows of a table that has had Debezium's events.
type ChangeCapture struct {
	// Drift tells of changes to the database's table that this one could not follow.
	Drift []string `json:"drift,omitempty"`
	// TableWideKey is drift.Source.TableWideKey.
	TableWideKey bool `json:"tableWideKey,omitempty"`
	// Raw is set if the table has the columns of a change event, and not those of its row.
	Raw bool `json:"raw,omitempty"`
}

func changeCaptureOf(columns *schema.Field, state drift.State) ChangeCapture {
	has := func(name string) bool { return columns.Find(name) != nil }
	isEnvelope := func(prefix string) bool {
		return has(prefix+"op") && has(prefix+"source") && (has(prefix+"after") || has(prefix+"before"))
	}
	raw := isEnvelope("") || isEnvelope("payload.") || has("__deleted") || has("payload.__deleted")
	return ChangeCapture{Drift: state.Notices(time.Now()), TableWideKey: state.TableWideKey, Raw: raw}
}

func keepRawCommand(table events.Table) string {
	return advice.Set(table, "lakemill.source.envelope=plain")
}

// ChangeNotices are the warnings about Debezium's events, for a table with these settings.
func (d *Digest) ChangeNotices(table events.Table, s *settings.Table) (notices []string) {
	c := d.ChangeCapture
	notices = append(notices, c.Drift...)
	if c.Raw && s.DecodeOptions().Envelope == "" && s.Bucket == "" {
		notices = append(notices, fmt.Sprintf("its events look like Debezium's, and land as they are, so no row is updated or deleted; "+
			"to apply them, give a new table lakemill.source.envelope=debezium and a record key; "+
			"to keep them as a log, run: %s", keepRawCommand(table)))
	}
	if s.Debezium() && s.KeyPerPartition && d.Rows > 0 && !c.TableWideKey {
		notices = append(notices, "its keys are unique only within a partition, and the database's are unique in the whole table, "+
			"so an update or a delete can miss its row; fill a new table from a snapshot")
	}
	return notices
}
