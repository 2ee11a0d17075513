package protobuf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

// The tests here hold the tape equal to what Google's dynamicpb reads, and the fast path equal to the tape.

// generator makes random messages with Google's library.
type generator struct{ *rand.Rand }

func (g generator) body(t testing.TB, of testType) []byte {
	m := dynamicpb.NewMessage(of.MessageDescriptor)
	g.fill(m, 4)
	body, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	require.NoError(t, err)
	return body
}

func (g generator) fill(m protoreflect.Message, depth int) {
	fields := m.Descriptor().Fields()
	if name := m.Descriptor().Name(); name == "Timestamp" || name == "Duration" {
		m.Set(fields.Get(0), protoreflect.ValueOfInt64(g.Int64N(1<<34)-1<<33))
		m.Set(fields.Get(1), protoreflect.ValueOfInt32(g.Int32N(1e9)))
		return
	}
	for i := range fields.Len() {
		f := fields.Get(i)
		switch {
		case g.IntN(3) == 0, f.Message() != nil && depth <= 0, f.Name() == "rare" && g.IntN(4) > 0:
		case f.IsMap():
			entries := m.Mutable(f).Map()
			for range g.IntN(4) {
				entries.Set(g.scalar(f.MapKey()).MapKey(), g.value(f.MapValue(), entries.NewValue(), depth))
			}
		case f.IsList():
			list := m.Mutable(f).List()
			for range g.IntN(4) {
				list.Append(g.value(f, list.NewElement(), depth))
			}
		default:
			m.Set(f, g.value(f, m.NewField(f), depth))
		}
	}
}

func (g generator) value(f protoreflect.FieldDescriptor, empty protoreflect.Value, depth int) protoreflect.Value {
	if f.Message() == nil {
		return g.scalar(f)
	}
	g.fill(empty.Message(), depth-1)
	return empty
}

func (g generator) scalar(f protoreflect.FieldDescriptor) protoreflect.Value {
	word := g.Uint64() >> g.IntN(65)
	if g.IntN(3) == 0 {
		word = ^word
	}
	floats := []float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(-1), g.NormFloat64(), math.Float64frombits(word)}
	texts := []string{"", "a", "2024-01-02T03:04:05Z", "é\n\"\x00", string(bytes.Repeat([]byte("long"), 40))}
	switch f.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(word%2 == 0)
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(g.IntN(6) - 3))
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return protoreflect.ValueOfInt32(int32(word))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOfUint32(uint32(word))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return protoreflect.ValueOfUint64(word)
	case protoreflect.FloatKind:
		return protoreflect.ValueOfFloat32(float32(floats[g.IntN(len(floats))]))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(floats[g.IntN(len(floats))])
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(texts[g.IntN(len(texts))])
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes(big.NewInt(int64(word)).Bytes())
	}
	return protoreflect.ValueOfInt64(int64(word))
}

// eventOf is what docs/formats.md says of a message, for encoding/json to print. It leaves out unknown fields.
func eventOf(m protoreflect.Message) any {
	fields := m.Descriptor().Fields()
	switch m.Descriptor().FullName() {
	case "google.protobuf.UInt64Value", "google.protobuf.StringValue", "google.protobuf.Struct", "google.protobuf.ListValue":
		return fieldOf(m, fields.Get(0))
	case "google.protobuf.Value":
		if set := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); set != nil && set.Enum() == nil {
			return fieldOf(m, set)
		}
		return nil
	case "google.protobuf.Duration":
		seconds := new(big.Rat).SetInt64(m.Get(fields.Get(0)).Int())
		return json.Number(seconds.Add(seconds, big.NewRat(m.Get(fields.Get(1)).Int(), 1e9)).FloatString(9))
	case "google.protobuf.Timestamp":
		nanos := m.Get(fields.Get(1)).Int()
		if at := time.Unix(m.Get(fields.Get(0)).Int(), nanos); nanos >= 0 && nanos < 1e9 && scalar.InstantInCalendar(at) {
			return json.RawMessage(jsonfmt.Timestamp(nil, at.UTC(), true))
		}
	}
	object := map[string]any{}
	for i := range fields.Len() {
		if f := fields.Get(i); m.Has(f) || !f.HasPresence() {
			object[string(f.Name())] = fieldOf(m, f)
		}
	}
	return object
}

func fieldOf(m protoreflect.Message, f protoreflect.FieldDescriptor) any {
	switch {
	case f.IsMap():
		object := map[string]any{}
		for key, value := range m.Get(f).Map().Range {
			object[key.String()] = valueOf(f.MapValue(), value)
		}
		return object
	case f.IsList():
		list := []any{}
		for i := range m.Get(f).List().Len() {
			list = append(list, valueOf(f, m.Get(f).List().Get(i)))
		}
		return list
	}
	return valueOf(f, m.Get(f))
}

func valueOf(f protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch f.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return eventOf(v.Message())
	case protoreflect.EnumKind:
		if named := f.Enum().Values().ByNumber(v.Enum()); named != nil {
			return named.Name()
		}
		return fmt.Sprint(v.Enum())
	case protoreflect.FloatKind:
		return json.RawMessage(jsonfmt.Float(nil, v.Float(), 32))
	case protoreflect.DoubleKind:
		return json.RawMessage(jsonfmt.Float(nil, v.Float(), 64))
	case protoreflect.BytesKind:
		return append([]byte{}, v.Bytes()...)
	}
	return v.Interface()
}

// parseEvent keeps the digits of numbers, and leaves out unknown fields.
func parseEvent(t testing.TB, text []byte) (event any) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	require.NoError(t, d.Decode(&event))
	removeUnknown(event)
	return event
}

func removeUnknown(value any) {
	switch value := value.(type) {
	case map[string]any:
		delete(value, rowbuild.UnknownKey)
		for _, member := range value {
			removeUnknown(member)
		}
	case []any:
		for _, element := range value {
			removeUnknown(element)
		}
	}
}

// bothPaths gives each body to a table that has the fast path, and to one that has only the tape.
type bothPaths struct {
	of         testType
	slow, fast *table
}

func testTypes(t testing.TB) []testType {
	return []testType{fromTestdata(t, "Everything"), fromTestdata(t, "Ordered")}
}

func newBothPaths(t testing.TB, of testType) bothPaths {
	p := bothPaths{of, newTable(t, of, false), newTable(t, of, true)}
	if of.Name() == "Ordered" {
		const item = `{count: 1 sizes: 1}`
		p.read(t, of.encode(t, `amount: 1 item: `+item+` items: `+item+` packed: 1 unpacked: 1 at: {} data: ""`))
		p.read(t, nil)
		require.True(t, p.fast.reader.(*reader).plan.onePass)
	}
	return p
}

// read requires the event that Google's library finds, if it finds one. It reports who refused the body.
func (p bothPaths) read(t testing.TB, body []byte) (refusedByGoogle, rejected bool) {
	rejectsBefore := len(p.slow.reasons)
	p.slow.read(body)
	p.fast.read(body)
	require.Equal(t, p.slow.reasons[rejectsBefore:], p.fast.reasons[rejectsBefore:], "%x", body)
	rejected = len(p.slow.reasons) > rejectsBefore

	m := dynamicpb.NewMessage(p.of.MessageDescriptor)
	if refused := googleReads(body, m); refused != nil {
		return true, rejected
	}
	if rejected {
		// Google's library checks the text of proto3 alone, and allows deeper nesting.
		require.Regexp(t, "not UTF-8|nest deeper", p.slow.reasons[rejectsBefore], "%x", body)
		return false, true
	}
	want, err := json.Marshal(eventOf(m))
	require.NoError(t, err)
	require.Equal(t, parseEvent(t, want), parseEvent(t, []byte(p.slow.events[len(p.slow.events)-1])), "%x", body)
	return false, false
}

// googleReads takes a panic as a refusal: the library has one for a map's key that comes again with another wire type.
func googleReads(body []byte, m proto.Message) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return proto.Unmarshal(body, m)
}

func (p bothPaths) requireSameRows(t testing.TB) []string {
	slowBatch, slowRows := p.slow.seal()
	fastBatch, fastRows := p.fast.seal()
	require.True(t, slowBatch.Schema.Equal(fastBatch.Schema))
	require.Equal(t, slowRows, fastRows)
	return slowRows
}

func TestBothPathsReadWhatGooglesLibraryWrites(t *testing.T) {
	types := testTypes(t)
	const messages = 150
	for seed := range uint64(12) {
		of := types[seed%2]
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		p := newBothPaths(t, of)
		for range messages {
			body := g.body(t, of)
			if g.IntN(3) == 0 {
				body = append(body, g.body(t, of)...) // two messages in a row are merged
			}
			refused, rejected := p.read(t, body)
			require.False(t, refused || rejected, "seed %d", seed)
		}
		for _, row := range p.requireSameRows(t) {
			require.NotContains(t, row, "_rescued", "seed %d", seed)
		}
		require.Less(t, len(p.fast.events), messages/2, "most messages take the fast path")
	}
}

func TestBothPathsAgreeWithGooglesLibraryOnDamagedBodies(t *testing.T) {
	types := testTypes(t)
	for seed := range uint64(12) {
		of := types[seed%2]
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		p := newBothPaths(t, of)
		for range 100 {
			body := g.body(t, of)
			p.read(t, body)
			if len(body) == 0 {
				continue
			}
			refused, rejected := p.read(t, body[:g.IntN(len(body))])
			require.Equal(t, refused, rejected, "seed %d: a body that is cut off", seed)

			changed := slices.Clone(body)
			changed[g.IntN(len(changed))] ^= 1 << g.IntN(8)
			p.read(t, changed)
		}
		p.requireSameRows(t)
	}
}

func FuzzBody(f *testing.F) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	var tables []bothPaths
	for i, of := range testTypes(f) {
		// The fast path needs the columns, so the tables last from one body to the next.
		p := newBothPaths(f, of)
		for range 30 {
			body := g.body(f, of)
			p.read(f, body)
			f.Add(uint8(i), body)
		}
		p.requireSameRows(f)
		tables = append(tables, p)
	}
	f.Fuzz(func(t *testing.T, choice uint8, body []byte) {
		p := tables[int(choice)%len(tables)]
		for _, s := range []*table{p.slow, p.fast} {
			s.t = t
			s.events = nil
			s.reasons = nil
		}
		p.read(t, body)
		p.requireSameRows(t)
	})
}
