package changes

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// The values of a line's "op".
const (
	opInsert = "insert"
	opUpsert = "upsert"
	opDelete = "delete"
)

// lineWriter writes changes as JSON Lines. The last line of each step gets the id of the snapshot that a copy has then
// reached, so each line is held back until the next one comes. Each Write of out is one line.
type lineWriter struct {
	out io.Writer
	// held is the newest line without its closing brace, or empty.
	held []byte
	// reached is the snapshot that the held line completes, or nil while its step may have more.
	reached *int64
}

// writer returns a function that writes a line for each row of root. key names the columns by which the change finds
// the rows that it removes, and may be nil.
func (w *lineWriter) writer(op string, key []string, root *schema.Field) func(r []byte) error {
	start := fmt.Sprintf(`{"op":%q,`, op)
	if key != nil {
		names, _ := json.Marshal(key) // text always encodes
		start += fmt.Sprintf(`"key":%s,`, names)
	}
	start += `"row":`
	return func(r []byte) error {
		if err := w.flush(); err != nil {
			return err
		}
		w.held, _ = row.AppendJSON(append(w.held, start...), root, r, 0)
		return nil
	}
}

// reach ends a step. One with no lines of its own leaves the held line to the step that wrote it.
func (w *lineWriter) reach(snapshotID int64) {
	if w.reached == nil {
		w.reached = &snapshotID
	}
}

// end writes the last line, which has the feed's own snapshot, also if the steps after it changed nothing.
func (w *lineWriter) end(snapshotID int64) error {
	w.reached = &snapshotID
	return w.flush()
}

// flush writes the held line, if there is one.
func (w *lineWriter) flush() error {
	line, reached := w.held, w.reached
	w.held = w.held[:0]
	w.reached = nil
	if len(line) == 0 {
		return nil
	}
	if reached != nil {
		line = fmt.Appendf(line, `,"snapshotId":"%d"`, *reached)
	}
	line = append(line, "}\n"...)
	w.held = line[:0]
	_, err := w.out.Write(line)
	return err
}
