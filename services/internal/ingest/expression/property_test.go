package expression

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/nats-io/nats.go"
)

// shapes are expressions whose operands, each marked by a $, are filled in at random.
var shapes = strings.Split(`$ == $;$ != $;$ < $;$ <= $;$ > $;$ >= $;!$;-$;$ && $;$ || $;$ ? $ : $;$ in $;$ + $;$ - $;$ * $;$ / $;$ % $
$.s;$.?s;$[$];$[?$];has($.s);has($.o.s);$.?o.s;[$, $];[?$, $];{$: $};{"k": $, ?"l": $};type($) == type($);type($) == string
size($);string($);int($);uint($);double($);bool($);bytes($);timestamp($);duration($);time.getHours($);$.getFullYear()
$.startsWith($);$.endsWith($);$.contains($);$.matches($);$.matches("^[a-z]+");$.lowerAscii();$.upperAscii();$.trim();$.charAt($)
$.indexOf($);$.replace($, $);$.split($);$.substring($, $);$.join($);$.format([$]);strings.quote($);base64.decode($)
$.reverse();$.slice($, $);$.sort();$.sortBy(x, $);$.distinct();$.flatten();$.flatten($);$.first();$.last();$.hasAny($)
$.all(x, $);$.exists(x, $);$.exists_one(x, x == $);$.map(x, [x, $]);$.filter(x, x != $);$.map(x, $.map(y, [x, y]));cel.bind(x, $, [x, x])
math.round($);math.abs($);math.sqrt($);math.isNaN($);math.least($, $);math.greatest([$, $]);math.bitShiftLeft($, $);lists.range($ % 5)
optional.of($);optional.ofNonZeroValue($);$.orValue($);$.or($);$.hasValue();$.value();$.optMap(x, [x]);optional.unwrap([$])`, "\n")

// Every object has one key, or is never gone through, since cel-go's maps have no order.
var leaves = strings.Fields(`event.i event.j event.u event.d event.s event.t event.b event.z event.gone event.l event.w event.e
	event.o event.o.s event.ts event.?s event.?gone event.i event.s event.l event.b subject time headers["K"]
	0 1 2 -1 1u 2.0 0.0 "" "s" "1h" "%d" true false null [] b"x"`)

func randomExpression(r *rand.Rand, more []string, depth int) string {
	if depth == 0 || r.IntN(4) == 0 {
		return leaves[r.IntN(len(leaves))]
	}
	all := strings.Split(strings.Join(append(more, shapes...), ";"), ";")
	parts := strings.Split(all[r.IntN(len(all))], "$")
	text := parts[0]
	for _, part := range parts[1:] {
		text += "dyn(" + randomExpression(r, more, depth-1) + ")" + part
	}
	return text
}

// beyondCEL reports whether cel-go's failure may be one that this package's own rules turn into a value.
func beyondCEL(text string, problem error) bool {
	mixes := strings.Contains(text, "math.") || strings.ContainsAny(text, "+-*/")
	return mixes && strings.Contains(problem.Error(), noOverload) || strings.Contains(problem.Error(), "invalid qualifier type")
}

// stricter reports whether a failure comes from one of the rules in which this package is stricter than cel-go.
func stricter(text string, f *failure) bool {
	hasKey := strings.Contains(text, "{dyn(") || strings.Contains(text, "[?")
	return f.problem == "is of type string, not a list or an object" ||
		hasKey && (f.problem == "is null" || strings.HasSuffix(f.problem, "a whole number or a bool"))
}

func TestResultsEqualThoseOfCELsOwnInterpreter(t *testing.T) {
	env, err := cel.NewEnv(declarations()...)
	if err != nil {
		t.Fatal(err)
	}
	s := scopeOf(t, `{"i":3,"j":-9223372036854775808,"u":18446744073709551615,"d":2.5,"s":"s","t":"Ä,B\n","b":true,"z":null,
		"l":[2,1,2],"w":["b",["a"],1.5],"e":[],"o":{"s":"12"},"ts":"2024-02-29T01:02:03.000000004+02:00"}`)
	s.Message.Header = nats.Header{"K": {"UTC"}}
	variables := map[string]any{
		"subject": s.Message.Subject, "time": s.Message.Time, "headers": map[string]string{"K": "UTC"},
		"event": map[string]any{
			"i": 3, "j": int64(-1 << 63), "u": uint64(1<<64 - 1), "d": 2.5, "s": "s", "t": "Ä,B\n", "b": true, "z": nil,
			"l": []any{2, 1, 2}, "w": []any{"b", []any{"a"}, 1.5}, "e": []any{}, "o": map[string]any{"s": "12"},
			"ts": "2024-02-29T01:02:03.000000004+02:00",
		},
	}
	r := rand.New(rand.NewPCG(1, 2))
	values := 0
	for range rounds {
		text := randomExpression(r, nil, 1+r.IntN(2))
		checked, issues := env.Compile(text)
		ours, err := Compile(text, Any)
		if issues.Err() != nil || err != nil {
			t.Fatalf("%s: %v, %v", text, issues.Err(), err)
		}
		program, err := env.Program(checked)
		if err != nil {
			t.Fatal(err)
		}
		want, _, problem := program.Eval(variables)
		got := ours.evaluate(s)
		switch {
		case problem != nil && (got.kind == failedKind || beyondCEL(text, problem)):
		case got.kind == failedKind && stricter(text, got.failure()):
		case problem != nil:
			t.Errorf("%s gives %s, and in cel-go fails: %v", text, show(s.box(got)), problem)
		case got.kind == failedKind:
			t.Errorf("%s fails, and in cel-go gives %s: %v", text, show(want), got.failure())
		case show(s.box(got)) != show(want):
			t.Errorf("%s gives %s, and in cel-go %s", text, show(s.box(got)), show(want))
		default:
			values++
		}
	}
	if values < rounds/6 {
		t.Errorf("only %d expressions had a value", values)
	}
}

const rounds = 6000

func show(v ref.Val) string { return fmt.Sprint(v.Type().TypeName(), " ", types.Format(v)) }

// Every value of the event, the headers and the subject has "secret" or "77" in it, and no expression does.
func TestNoErrorHoldsAValue(t *testing.T) {
	s := scopeOf(t, `{"i":7777,"j":-7777777777777777777,"u":17777777777777777777,"d":7777.7777,"s":"secret(","t":"%secret[7777",
		"b":true,"z":null,"l":[7777,"secret"],"w":[{"secret":7777}],"e":["secret\ud800"],"o":{"s":"7777secret","secret":1},
		"ts":"7777-77-77T00:00:00Z"}`)
	s.Message.Subject = "secret.7777"
	s.Message.Header = nats.Header{"K": {"secret/7777"}, "Secret": {"7777"}}
	more := []string{`json.parse($);json.encode($);headers[$];event[$];event.o.map(k, int(k));headers.map(k, event[k]);lists.range($);parent[$]`}
	r := rand.New(rand.NewPCG(3, 4))
	failures := map[string]bool{}
	for range rounds {
		e := compiled(t, randomExpression(r, more, 1+r.IntN(2)), Any)
		mark := s.Event.Tape.Mark()
		_, asBool := e.Bool(s)
		_, asText := e.Text(s)
		_, asAny := e.Append(s, s.Event.Tape)
		s.Event.Tape.Truncate(mark)
		said := strings.ToLower(fmt.Sprint(asBool, asText, asAny))
		if strings.Contains(said, "secret") || strings.Contains(said, "77") {
			t.Errorf("%s: %s", e, said)
		}
		failures[fmt.Sprint(asAny)] = true
	}
	if len(failures) < rounds/10 {
		t.Errorf("only %d different failures were seen", len(failures))
	}
}

func TestTheDirectPathEqualsTheSteps(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	pick := func(words string) string {
		all := strings.Fields(words)
		return all[r.IntN(len(all))]
	}
	field := func() string { return pick(`event.a event.b event.a.a`) }
	condition := func() string {
		if r.IntN(3) == 0 {
			return pick("! !!") + field() + "." + pick("startsWith endsWith contains") + pick(`("") ("a") ("b")`)
		}
		return field() + pick("< <= == != >= >") + pick(`0 1 -1 1u 1.5 9007199254740991 9007199254740992 "a" "ab" null`)
	}
	const values = `0 -0.0 1 1.0 1.5 -1 9007199254740991 9007199254740993 18446744073709551615 1e999 "" "a" "ab" "\u0061" null [1]
		{"a":1} {"a":"ab"}`
	for range 500 {
		text := []string{condition(), condition() + pick("&& ||") + condition(), field(), `"x" + ` + field() + "+" + field()}[r.IntN(4)]
		quick := compiled(t, text, Any)
		steps := *quick
		steps.direct = direct{}
		for range 20 {
			event := fmt.Sprintf(`{"a":%s,%s:%s}`, pick(values), pick(`"a" "b" "\u0062"`), pick(values))
			if got, want := answers(quick, scopeOf(t, event)), answers(&steps, scopeOf(t, event)); got != want {
				t.Fatalf("%s on %s\n got %s\nwant %s", text, event, got, want)
			}
		}
	}
}

func answers(e *Expression, s *Scope) string {
	holds, asBool := e.Bool(s)
	text, asText := e.Text(s)
	result, err := e.Append(s, s.Event.Tape)
	if err != nil {
		return fmt.Sprint(holds, asBool, text, asText, err)
	}
	return fmt.Sprint(holds, asBool, text, asText, string(result.JSON()))
}

func FuzzAnExpressionNeverPanics(f *testing.F) {
	for text := range commonShapes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Compile(text, Any)
		if err != nil {
			return
		}
		s := scopeOf(t, order)
		if result, err := e.Append(s, s.Event.Tape); err == nil && !json.Valid(result.JSON()) {
			t.Errorf("%s gives %s", text, result.JSON())
		}
	})
}
