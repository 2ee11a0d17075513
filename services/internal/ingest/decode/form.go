package decode

import (
	"encoding/json"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// form says how to read a body that lakemill has stored, in a reject or in a parcel. It is stored beside the body, as
// JSON. It is no header, since a publisher could then claim that its values are hashed already.
type form struct {
	Stage stage `json:"stage"`
	// Bundled is set if the body is a bundle, and not just the event or its row.
	Bundled bool `json:"bundled,omitempty"`
	// Routed is set once the event has its table. It is then neither filtered nor routed again.
	Routed bool `json:"routed,omitempty"`
	// History is nil for an event that is as it came.
	History *transform.History `json:"history,omitempty"`

	// These are what the envelope said of an event at stageRow.
	Op           rowbuild.Op           `json:"op,omitempty"`
	FromDatabase bool                  `json:"fromDatabase,omitempty"`
	Unchanged    []string              `json:"unchanged,omitempty"`
	Origin       rowbuild.Origin       `json:"origin,omitempty"`
	Unordered    bool                  `json:"unordered,omitempty"`
	Types        map[string]schema.Pin `json:"types,omitempty"`
	// Fields are those of a row that was a Protobuf message, in a table whose columns follow its numbers.
	Fields rowbuild.Fields `json:"fields,omitempty"`

	// These are for stageWithheld. Whole is set if the body was all of its message.
	Reason string `json:"reason,omitempty"`
	Whole  bool   `json:"whole,omitempty"`
}

// stage is how far a stored body had come.
type stage string

const (
	// stageEvent is an event as JSON, whatever the table's format, and stageElement one that was unnested.
	stageEvent   stage = "event"
	stageElement stage = "element"
	// stageRow is a row as JSON, out of its envelope.
	stageRow stage = "row"
	// stageSection is a section of a parcel.
	stageSection stage = "section"
	// stageWithheld has no body, since that could not be masked.
	stageWithheld stage = "withheld"
)

// published is the form of a body in the table's format. It has no stage, is not stored, and is never changed.
var published = new(form)

// SectionForm is the Form of a Message whose body is a section of a parcel.
var SectionForm = (&form{Stage: stageSection}).String()

var eventForm = (&form{Stage: stageEvent}).String()

func (f *form) String() string {
	text, _ := json.Marshal(f) // each of its fields has a JSON form
	return string(text)
}

func parseForm(text string) (*form, error) {
	f := new(form)
	if err := json.Unmarshal([]byte(text), f); err != nil {
		return nil, fmt.Errorf("its stored form cannot be read: %w", err)
	}
	switch f.Stage {
	case stageEvent, stageElement, stageRow, stageSection, stageWithheld:
		return f, nil
	}
	return nil, fmt.Errorf("this version of lakemill does not know its stored form, %q", f.Stage)
}

// LacksWholeBody reports whether a reject with this Form stands for a whole message, and has none of it. A replay can
// then take the message from its stream.
func LacksWholeBody(formText string) bool {
	f, err := parseForm(formText)
	return err == nil && f.Stage == stageWithheld && f.Whole
}

// formCache remembers the last form that was read, since most stored bodies have that of the one before.
type formCache struct {
	text string
	form *form
}

func (c *formCache) parse(text string) (*form, error) {
	if text == "" {
		return published, nil
	}
	if text != c.text {
		f, err := parseForm(text)
		if err != nil {
			return nil, err
		}
		*c = formCache{text, f}
	}
	return c.form, nil
}

// bundle is an event or a row, with the values that must be stored beside it. Those may be missing.
type bundle struct{ event, parent, before, keyBefore tape.Value }

// The keys of a bundle's JSON.
const (
	eventKey     = "event"
	parentKey    = "parent"
	beforeKey    = "before"
	keyBeforeKey = "keyBefore"
)

func (b *bundle) hasMore() bool {
	return b.parent.Exists() || b.before.Exists() || b.keyBefore.Exists()
}

// appendJSON appends the event alone, unless the bundle has more.
func (b *bundle) appendJSON(out []byte) []byte {
	if !b.hasMore() {
		return b.event.AppendJSON(out)
	}
	out = append(out, `{"`+eventKey+`":`...)
	out = b.event.AppendJSON(out)
	out = appendMember(out, parentKey, b.parent)
	out = appendMember(out, beforeKey, b.before)
	out = appendMember(out, keyBeforeKey, b.keyBefore)
	return append(out, '}')
}

func appendMember(out []byte, key string, value tape.Value) []byte {
	if !value.Exists() {
		return out
	}
	out = append(out, `,"`+key+`":`...)
	return value.AppendJSON(out)
}

// unbundle reads a stored body.
func (f *form) unbundle(body tape.Value) bundle {
	if !f.Bundled {
		return bundle{event: body}
	}
	return bundle{body.Get(eventKey), body.Get(parentKey), body.Get(beforeKey), body.Get(keyBeforeKey)}
}

// action is what the envelope had said of a body at stageRow.
func (f *form) action(b bundle) envelope.Action {
	change := rowbuild.Change{Op: f.Op, Row: b.event, Types: f.Types, Unchanged: f.Unchanged, Origin: f.Origin, Unordered: f.Unordered}
	return envelope.Action{
		Change:       change,
		FromDatabase: f.FromDatabase,
		Before:       b.before,
		KeyBefore:    b.keyBefore,
	}
}

// rowForm is the reverse of action. It returns the form and the body for an action, with no history and no parent.
func rowForm(action *envelope.Action) (form, bundle) {
	b := bundle{event: action.Row, before: action.Before, keyBefore: action.KeyBefore}
	f := form{
		Stage: stageRow, Bundled: b.hasMore(),
		Op: action.Op, FromDatabase: action.FromDatabase, Unchanged: action.Unchanged, Types: action.Types,
		Origin: action.Origin, Unordered: action.Unordered,
	}
	return f, b
}
