package tape

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/bytedance/sonic/ast"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fastjson"

	"github.com/lakemill/lakemill/services/lakemill/demo"
)

// agree holds Parse and Unescape equal to encoding/json.
func agree(t *testing.T, text []byte) {
	var tape Tape
	end, err := tape.Parse(text, 0)
	accepted := err == nil && SkipSpace(text, end) == len(text)
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > MaxDepth {
		return
	}
	require.Equal(t, json.Valid(text) && utf8.Valid(text), accepted, "%q", text)
	for i := 0; accepted && i < len(tape.Tokens); i++ {
		raw := tape.Value(uint32(i)).JSON()
		require.True(t, json.Valid(raw), "%q", raw)
		if kind := tape.Tokens[i].Kind; kind == String || kind == Escaped {
			var want string
			require.NoError(t, json.Unmarshal(raw, &want))
			if got, ok := Unescape(nil, raw[1:len(raw)-1]); ok {
				require.Equal(t, want, string(got))
			} else {
				require.Contains(t, want, string(utf8.RuneError))
			}
		}
	}
}

func seeds() []string {
	return []string{
		`{"a":[1,-0,2.5e+3,true,false,null],"long text, past eight":"é漢😀\n\u00e9\ud83d\ude00\/","":{}}`,
		` [ [ ] , { "k" : 0E0 } ] `, `"\ud800x"`, `-1`,
	}
}

func TestEveryDamagedByte(t *testing.T) {
	for _, seed := range seeds() {
		for at := range len(seed) {
			agree(t, []byte(seed[:at]))
			agree(t, []byte(seed[:at]+seed[at+1:]))
			for _, b := range []byte("\x00\x1f \"\\,:[]{}0-.eu\x7f\x80\xc3\xff") {
				agree(t, append(append([]byte(seed[:at]), b), seed[at+1:]...))
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range seeds() {
		f.Add([]byte(seed))
	}
	f.Fuzz(agree)
}

func TestDepthLimit(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	_, err := new(Tape).Parse(nested(MaxDepth), 0)
	require.NoError(t, err)
	_, err = new(Tape).Parse(nested(MaxDepth+1), 0)
	require.ErrorContains(t, err, "limit of 1000 levels")
}

// BenchmarkParsers validates each event and visits its tokens, leaving numbers as text. FILE names
// JSON Lines that are not compressed.
func BenchmarkParsers(b *testing.B) {
	var events [][]byte
	if data, err := os.ReadFile(os.Getenv("FILE")); err == nil {
		events = bytes.Split(bytes.TrimSpace(data), []byte("\n"))
	}
	for generator := demo.New(1); len(events) < 800; {
		events = append(events, generator.Order(time.Now()))
	}
	var own Tape
	var fast fastjson.Parser
	decoder, source := jsontext.NewDecoder(bytes.NewBuffer(nil)), new(bytes.Buffer)
	for name, parse := range map[string]func([]byte) error{
		"tape": func(event []byte) error { _, err := own.Parse(event, 0); return err },
		"jsontext": func(event []byte) error {
			*source = *bytes.NewBuffer(event)
			decoder.Reset(source, jsontext.AllowDuplicateNames(true))
			for {
				if _, err := decoder.ReadToken(); err != nil || decoder.StackDepth() == 0 {
					return err
				}
			}
		},
		// Its parser alone accepts much that is not JSON.
		"fastjson": func(event []byte) error {
			_, err := fast.ParseBytes(event)
			return cmp.Or(err, fastjson.ValidateBytes(event))
		},
		"sonic": func(event []byte) error {
			return ast.Preorder(string(event), visitor{}, &ast.VisitorOptions{OnlyNumber: true})
		},
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(bytes.Join(events, nil))))
			for b.Loop() {
				for _, event := range events {
					if err := parse(event); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

type visitor struct{}

func (visitor) OnNull() error                        { return nil }
func (visitor) OnBool(bool) error                    { return nil }
func (visitor) OnString(string) error                { return nil }
func (visitor) OnInt64(int64, json.Number) error     { return nil }
func (visitor) OnFloat64(float64, json.Number) error { return nil }
func (visitor) OnObjectBegin(int) error              { return nil }
func (visitor) OnObjectKey(string) error             { return nil }
func (visitor) OnObjectEnd() error                   { return nil }
func (visitor) OnArrayBegin(int) error               { return nil }
func (visitor) OnArrayEnd() error                    { return nil }

func TestParsedAndTypedValuesMixInOneObject(t *testing.T) {
	var tape Tape
	_, err := tape.Parse([]byte(`{"a": [1, "\u00e9"], "b": 2}`), 0)
	require.NoError(t, err)
	mark := tape.Mark()

	members := tape.Value(0).Members()
	members[1].Value = tape.AppendDate(365)
	object := tape.AppendObject(members)
	require.Equal(t, `{"a":[1, "\u00e9"],"b":"1971-01-01"}`, string(object.JSON()))
	require.Equal(t, "1971-01-01", object.Get("b").Content())
	require.False(t, object.Get("c").Exists())

	require.True(t, tape.AppendString("\xff").HasBadText())
	require.False(t, object.HasBadText())
	tape.Truncate(mark)
	require.Len(t, tape.Tokens, tape.Value(0).Size())
}
