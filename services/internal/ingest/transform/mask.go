package transform

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"

	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// masks hashes and drops fields.
type masks struct {
	// written are the table's settings, and settings are those under the aliases of the last event.
	written, settings Settings
	aliases           *alias.Record
	// blanksUnknown is set if the event may hold fields that its schema lacks. Any of them may be a masked one.
	blanksUnknown bool
	// all has a mask for each path of the settings.
	all []mask
	mac hash.Hash
	// inner is a stack of the masks that apply inside the objects that are being copied.
	inner        []mask
	digest, text []byte
	// hashedBytes counts those of the event in hand.
	hashedBytes int
}

// bytesHashedPerWork is what a unit of expression.Scope.Work hashes. A computed column can give each event of a message
// the same long value, so the size of the message does not bound this work.
const bytesHashedPerWork = 8

// mask is what happens to a field, by the rest of its path below some value.
type mask struct {
	rest Path
	drop bool
}

func newMasks(options Options) Transform {
	if !options.Masks() {
		return nil
	}
	m := &masks{written: options.Settings, settings: options.Settings, mac: hmac.New(sha256.New, options.HashKey)}
	m.all = m.except(nil)
	return m
}

// except returns the masks of the settings, but for the paths that are hashed already.
func (m *masks) except(hashed []Path) (left []mask) {
	for _, path := range m.settings.Drop {
		left = append(left, mask{rest: path, drop: true})
	}
	for _, path := range m.settings.Hash {
		if !isHeld(path, hashed) {
			left = append(left, mask{rest: path})
		}
	}
	return left
}

// isHeld reports whether a path is one of others, or lies inside one.
func isHeld(path Path, others []Path) bool {
	return slices.ContainsFunc(others, func(other Path) bool { return other.Holds(string(path)) })
}

func (m *masks) Apply(e *Event) error {
	if e.Aliases != m.aliases {
		m.aliases = e.Aliases
		m.settings = m.written.under(e.Aliases)
		m.all = m.except(nil)
	}
	_, m.blanksUnknown = e.Types[rowbuild.UnknownKey]

	left := m.all
	if e.History != nil {
		left = m.except(e.hashedBefore())
	}
	m.hashedBytes = 0
	e.Row = m.appendMasked(e.Row, left)
	e.scope.Work += int64(m.hashedBytes / bytesHashedPerWork)
	for _, path := range m.settings.Drop {
		e.Unchanged = withoutName(e.Unchanged, path)
	}
	return nil
}

// appendWithout appends a copy of an object that lacks the fields with a path.
func appendWithout(object tape.Value, path Path) tape.Value {
	var m masks
	return m.appendMasked(object, []mask{{rest: path, drop: true}})
}

// appendMasked appends a copy of a value, with the masks applied to the fields inside it.
func (m *masks) appendMasked(value tape.Value, apply []mask) tape.Value {
	t := value.Tape
	looksInside := len(apply) > 0 || m.blanksUnknown
	switch {
	case looksInside && value.Kind() == tape.Array:
		list := t.Open(tape.Array)
		for element := range value.Elements() {
			m.appendMasked(element, apply)
		}
		return t.Close(list)
	case looksInside && value.Kind() == tape.Object:
		object := t.Open(tape.Object)
		for key, member := range value.Pairs() {
			m.appendMember(key, member, apply)
		}
		return t.Close(object)
	}
	return t.AppendCopy(value)
}

func (m *masks) appendMember(key, value tape.Value, apply []mask) {
	name := nameOf(key)
	base := len(m.inner)
	defer func() { m.inner = m.inner[:base] }()
	hashed := false
	for _, each := range apply {
		rest, ok := each.rest.below(name)
		switch {
		case ok && rest != "":
			m.inner = append(m.inner, mask{rest, each.drop})
		case !ok && !each.rest.holdsKey(name):
			// The mask is for another field.
		case each.drop:
			return
		default:
			hashed = true
		}
	}

	isUnknown := m.blanksUnknown && string(name) == rowbuild.UnknownKey && value.Kind() == tape.Object
	key.Tape.AppendCopy(key)
	switch {
	case hashed:
		m.appendHashed(value)
	case isUnknown:
		appendBlanked(value)
	default:
		m.appendMasked(value, m.inner[base:])
	}
}

// appendBlanked appends an object's keys, each with a null.
func appendBlanked(object tape.Value) {
	t := object.Tape
	blanked := t.Open(tape.Object)
	for key := range object.Pairs() {
		t.AppendCopy(key)
		t.AppendNull()
	}
	t.Close(blanked)
}

// holdsKey is Holds for a key such as user.email, which stands for a field inside user.
func (p Path) holdsKey(key []byte) bool { return slices.Contains(key, '.') && p.Holds(string(key)) }

// appendHashed appends the hash of a value. A null stays null, and a list gets the hash of each element. Text is hashed
// without its quotes, and any other value as its JSON, so the number 42 and the text "42" have the same hash.
func (m *masks) appendHashed(value tape.Value) {
	t := value.Tape
	switch value.Kind() {
	case tape.Null:
		t.AppendNull()
		return
	case tape.Array:
		list := t.Open(tape.Array)
		for element := range value.Elements() {
			m.appendHashed(element)
		}
		t.Close(list)
		return
	}

	kind, content, isUnicode := value.Scalar()
	if kind != tape.String || !isUnicode {
		content = value.JSON()
	}
	m.hashedBytes += len(content)
	m.mac.Reset()
	m.mac.Write(content)
	m.digest = m.mac.Sum(m.digest[:0])
	m.text = hex.AppendEncode(m.text[:0], m.digest)
	t.AppendText(m.text)
}

func (m *masks) record(_ *Event, h *History) {
	h.Hashed = append(h.Hashed, m.settings.Hash...)
	h.Dropped = append(h.Dropped, m.settings.Drop...)
	for _, path := range m.settings.masked() {
		h.Lost = append(h.Lost, inEvent(path))
	}
}

func (m *masks) isDone(h *History) bool {
	isLeft := func(paths, done []Path) bool {
		return slices.ContainsFunc(paths, func(path Path) bool { return !isHeld(path, done) })
	}
	return !isLeft(m.written.Hash, h.Hashed) && !isLeft(m.written.Drop, h.Dropped)
}

// nameOf is the name of the column that a key asks for. It is valid until the tape is asked for other text.
func nameOf(key tape.Value) []byte {
	_, text, _ := key.Scalar()
	return rowbuild.NameOfKey(text)
}
