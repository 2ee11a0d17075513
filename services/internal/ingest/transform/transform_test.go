package transform

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

var testKey = []byte("a key of sixteen bytes")

// withHashes replaces each #(text) with that text's hash.
func withHashes(text string) string {
	return regexp.MustCompile(`#\(.*?\)`).ReplaceAllStringFunc(text, func(marked string) string {
		mac := hmac.New(sha256.New, testKey)
		mac.Write([]byte(marked[len("#(") : len(marked)-len(")")]))
		return fmt.Sprintf(`"%x"`, mac.Sum(nil))
	})
}

func compiled(t *testing.T, text string) *expression.Expression {
	e, err := expression.Compile(text, expression.Any)
	require.NoError(t, err)
	return e
}

// named takes names and expressions in turn.
func named(t *testing.T, texts ...string) (all []Named) {
	for i := 0; i < len(texts); i += 2 {
		all = append(all, Named{texts[i], compiled(t, texts[i+1])})
	}
	return all
}

func eventOf(t *testing.T, text string, history *History) *Event {
	onTape := new(tape.Tape)
	_, err := onTape.Parse([]byte(text), 0)
	require.NoError(t, err)
	return new(NewEvent(&message.Message{Subject: "a.b"}, rowbuild.Change{Row: onTape.Value(0)}, tape.Value{}, history))
}

func chainOf(s Settings) *Chain { return New(Options{Settings: s, HashKey: testKey}) }

func TestMasksReachEverySpellingOfTheirFields(t *testing.T) {
	drop := Settings{Drop: []Path{"user.email"}}
	hash := Settings{Hash: []Path{"v"}}
	for _, c := range []struct {
		settings    Settings
		event, want string
	}{
		{drop, `{"user":{"email":"x","id":1},"email":"kept"}`, `{"user":{"id":1},"email":"kept"}`},
		{drop, `{"USER":{"Email":"x"},"user":{"email":"y","email":"z"}}`, `{"USER":{},"user":{}}`},
		{drop, `{"user.email":"x","user.email.old":"y","user.emails":"kept"}`, `{"user.emails":"kept"}`},
		{drop, `{"user":{"\u0065mail":"x"}}`, `{"user":{}}`},
		{drop, `{"user":[[{"email":"x"}],7,{"email":{"a":1}}]}`, `{"user":[[{}],7,{}]}`},
		{Settings{Drop: []Path{"år.K"}}, "{\"ÅR\":{\"\u212a\":1,\"b\":2}}", `{"ÅR":{"b":2}}`},
		{hash, `{"v":"a\u0040b"}`, `{"v":#(a@b)}`},
		{hash, `{"v":42,"V":"42"}`, `{"v":#(42),"V":#(42)}`},
		{hash, `{"v":["a",null,[true]]}`, `{"v":[#(a),null,[#(true)]]}`},
		{hash, `{"v":{"a":1}}`, `{"v":#({"a":1})}`},
		{Settings{Hash: []Path{"a", "a.b"}, Drop: []Path{"c"}}, `{"a":{"b":1},"c":2}`, `{"a":#({"b":1})}`},
		{Settings{Hash: []Path{"a"}, Drop: []Path{"a"}}, `{"a":1}`, `{}`},
	} {
		e := eventOf(t, c.event, nil)
		require.NoError(t, chainOf(c.settings).Shape(e))
		assert.Equal(t, withHashes(c.want), string(e.Row.JSON()), c.event)
	}
}

func TestAComputedColumnCanLieInAStruct(t *testing.T) {
	chain := chainOf(Settings{Set: named(t, "geo.city", "event.city", "geo.zip.code", "event.geo.zip.code + 1", "id", "2")})
	e := eventOf(t, `{"ID":1,"city":"Oslo","geo":{"lat":1.50,"City":"old","zip":{"code":7}}}`, nil)
	require.NoError(t, chain.Shape(e))
	require.Equal(t, `{"city":"Oslo","geo":{"lat":1.50,"city":"Oslo","zip":{"code":8}},"id":2}`, string(e.Row.JSON()))

	e = eventOf(t, `{"city":"Oslo","geo":"north"}`, nil)
	require.ErrorContains(t, chain.Shape(e), "the column geo.city cannot be computed")
}

func TestARefusedEventIsMaskedAllTheSame(t *testing.T) {
	chain := chainOf(Settings{
		Require: named(t, "positive", "event.n > 0"), Set: named(t, "who", "event.email.lowerAscii()"),
		Hash: []Path{"who"}, Drop: []Path{"email"},
	})
	e := eventOf(t, `{"n":0,"email":"A@B"}`, nil)
	require.EqualError(t, chain.Shape(e), "the event fails the requirement positive: event.n > 0")
	require.Equal(t, withHashes(`{"n":0,"who":#(a@b)}`), string(e.Row.JSON()))
}

func TestAStoredEventGetsOnlyWhatIsLeftToDo(t *testing.T) {
	first := Settings{
		Require: named(t, "positive", "event.n > 0"), Set: named(t, "who", "event.email.lowerAscii()"),
		Hash: []Path{"who"}, Drop: []Path{"email"},
	}
	e := eventOf(t, `{"n":0,"email":"A@B","phone":"7"}`, nil)
	chain := chainOf(first)
	require.Error(t, chain.Shape(e))
	stored := string(e.Row.JSON())
	history := chain.HistoryOf(e)
	require.False(t, chain.HasShaped(history))

	later := first
	later.Require = nil
	require.True(t, chainOf(later).HasShaped(history))
	later.Hash = []Path{"who", "phone"}
	require.False(t, chainOf(later).HasShaped(history))
	e = eventOf(t, stored, history)
	require.NoError(t, chainOf(later).Shape(e))
	require.Equal(t, withHashes(`{"n":0,"phone":#(7),"who":#(a@b)}`), string(e.Row.JSON()))

	later.Hash = first.Hash
	later.Set = named(t, "who", "event.phone")
	e = eventOf(t, stored, history)
	require.NoError(t, chainOf(later).Shape(e))
	require.Equal(t, withHashes(`{"n":0,"phone":"7","who":#(7)}`), string(e.Row.JSON()), "a new value in a hashed column is hashed")

	for _, text := range []string{"event.email", "event.who", "headers.id", "event"} {
		later.Set = named(t, "other", text)
		require.ErrorContains(t, chainOf(later).Shape(eventOf(t, stored, history)), "no longer has as it came", text)
	}
}

func TestDeletesPassTheRequirements(t *testing.T) {
	chain := chainOf(Settings{Require: named(t, "r", "event.n > 0"), Set: named(t, "k", "event.a + 1", "x", "1 / 0")})
	e := eventOf(t, `{"a":1}`, nil)
	e.Op = rowbuild.Delete
	require.NoError(t, chain.Shape(e))
	require.Equal(t, `{"a":1,"k":2,"x":null}`, string(e.Row.JSON()))
}

func TestAValueThatAnUpdateLeftOutIsNotTakenAsMissing(t *testing.T) {
	shape := func(s Settings) (*Event, error) {
		e := eventOf(t, `{"id":1}`, nil)
		*e = NewEvent(e.Message, rowbuild.Change{Row: e.Row, Unchanged: []string{"doc"}}, tape.Value{}, nil)
		return e, chainOf(s).Shape(e)
	}
	e, err := shape(Settings{Set: named(t, "size", "size(event.doc)"), Drop: []Path{"doc"}})
	require.NoError(t, err)
	require.Equal(t, []string{"size"}, e.Unchanged)

	_, err = shape(Settings{Set: named(t, "size", "size(event.doc) + event.id")})
	require.ErrorContains(t, err, "left out as unchanged")
}

func TestASubjectIsHiddenOnlyIfAMaskedValueComesFromIt(t *testing.T) {
	fromSubject := named(t, "user", `subject.split(".")[1]`)
	require.False(t, chainOf(Settings{Set: fromSubject, Hash: []Path{"email"}}).HidesSubject())
	require.True(t, chainOf(Settings{Set: fromSubject, Hash: []Path{"user"}}).HidesSubject())
	require.True(t, chainOf(Settings{Drop: []Path{"_nats"}}).HidesSubject())
}

func TestOnlyColumnsFromTheMessageLeaveTheFastPathOn(t *testing.T) {
	require.True(t, New(Options{}).IsEmpty())

	m := &message.Message{Subject: "a.b", Sequence: 7}
	added, ok := New(Options{SourceColumns: true}).AddedFields(m, new(tape.Tape))
	require.True(t, ok)
	require.EqualValues(t, 7, added.Get(rowbuild.AddedKey("_nats")).Get("sequence").Int())

	for _, s := range []Settings{{Drop: []Path{"a"}}, {Unnest: "a"}, {Filter: compiled(t, "true")}, {RouteBy: compiled(t, "'a'")}} {
		_, ok = New(Options{Settings: s, SourceColumns: true}).AddedFields(m, new(tape.Tape))
		require.False(t, ok)
	}
}
