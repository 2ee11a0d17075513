package transform

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// masks hashes and drops fields.
type masks struct {
	settings Settings
	// all has a mask for each path of the settings.
	all []mask
	mac hash.Hash
	// inner is a stack of the masks that apply inside the objects that are being copied.
	inner        []mask
	digest, text []byte
}

// mask is what happens to a field, by the rest of its path below some value.
type mask struct {
	rest Path
	drop bool
}

func newMasks(options Options) Transform {
	if !options.Masks() {
		return nil
	}
	m := &masks{settings: options.Settings, mac: hmac.New(sha256.New, options.HashKey)}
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
	left := m.all
	if e.History != nil {
		left = m.except(e.hashedBefore())
	}
	e.Row = m.appendMasked(e.Row, left)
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
	switch {
	case len(apply) > 0 && value.Kind() == tape.Array:
		list := t.Open(tape.Array)
		for element := range value.Elements() {
			m.appendMasked(element, apply)
		}
		return t.Close(list)
	case len(apply) > 0 && value.Kind() == tape.Object:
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

	key.Tape.AppendCopy(key)
	if hashed {
		m.appendHashed(value)
	} else {
		m.appendMasked(value, m.inner[base:])
	}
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
	return !isLeft(m.settings.Hash, h.Hashed) && !isLeft(m.settings.Drop, h.Dropped)
}

// nameOf is the name of the column that a key asks for. It is valid until the tape is asked for other text.
func nameOf(key tape.Value) []byte {
	_, text, _ := key.Scalar()
	return rowbuild.NameOfKey(text)
}
