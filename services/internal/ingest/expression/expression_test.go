package expression

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

const order = `{"id":7,"total":12.5,"actor":"builder[bot]","type":"Push","none":null,"twice":1,"twice":2,"caf\u00e9":"a\nb",
	"customer":{"country":"FI","tags":["b","a"]},"items":[{"n":2,"p":1.50},{"n":1,"p":0.10}],"day":"2024-02-29",
	"huge":123456789012345678901234.56,"next":123456789012345678901234.57,"top":18446744073709551615,"half":"\ud800",
	"inner":"{\"n\":-123456789012345678901234.5,\"k\":[9007199254740993,0.5]}"}`

func scopeOf(t testing.TB, event string) *Scope {
	t.Helper()
	parsed := new(tape.Tape)
	if _, err := parsed.Parse([]byte(event), 0); err != nil {
		t.Fatal(err)
	}
	return &Scope{Event: parsed.Value(0), Message: &message.Message{
		Subject: "shop.eu.orders",
		Time:    time.Date(2025, 3, 4, 5, 6, 7, 0, time.UTC),
		Header:  nats.Header{"Trace-Id": {"t1", "t2"}, "B": {"2"}, "A": {"1"}},
	}}
}

func compiled(t testing.TB, text string, want Result) *Expression {
	t.Helper()
	e, err := Compile(text, want)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return e
}

// outcome is the JSON of an expression's result, or its error after "error: ".
func outcome(t testing.TB, text string, s *Scope) string {
	t.Helper()
	result, err := compiled(t, text, Any).Append(s, s.Event.Tape)
	if err != nil {
		return "error: " + err.Error()
	}
	return string(result.JSON())
}

func expectOutcomes(t *testing.T, s *Scope, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		if got := outcome(t, c[0], s); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestAnExpressionSeesTheEventAndItsMessage(t *testing.T) {
	expectOutcomes(t, scopeOf(t, order), [][2]string{
		{`event.total > 10 && !event.actor.startsWith("x")`, `true`},
		{`'gh.' + event.type.lowerAscii()`, `"gh.push"`},
		{`event.twice`, `2`},
		{`event["café"] + "!"`, `"a\nb!"`},
		{`subject.split(".")[1]`, `"eu"`},
		{`headers["trace-id"]`, `"t1"`},
		{`"TRACE-ID" in headers`, `true`},
		{`headers`, `{"A":"1","B":"2","Trace-Id":"t1"}`},
		{`time - duration("1h")`, `"2025-03-04T04:06:07Z"`},
		{`time - timestamp("2025-03-04T05:04:37Z")`, `"90s"`},
		{`timestamp(event.day).getDayOfYear()`, `59`},
		{`event.customer.map(key, key)`, `["country","tags"]`},
		{`{"z": 1, "a": [true, null], 3: b"x", ?"gone": event.?gone}`, `{"z":1,"a":[true,null],"3":"eA=="}`},
		{`cel.bind(event, event.id, event + .event.id)`, `14`},
	})
}

func TestNumbersOfDifferentTypesGoTogether(t *testing.T) {
	expectOutcomes(t, scopeOf(t, order), [][2]string{
		{`event.total * 100 == 1250`, `true`},
		{`int(math.round(event.total * 100))`, `1250`},
		{`int(math.round(event.id * 100))`, `700`},
		{`event.id / 2`, `3`},
		{`event.id / 2.0`, `3.5`},
		{`event.top - 1`, `18446744073709551614`},
		{`event.top > event.id && event.top > -1`, `true`},
		{`event.huge == event.next`, `false`},
		{`event.huge < event.next`, `true`},
	})
}

func TestAValueThatIsPassedThroughKeepsItsDigits(t *testing.T) {
	const huge = `123456789012345678901234.56`
	expectOutcomes(t, scopeOf(t, order), [][2]string{
		{`event.huge`, huge},
		{`event.id > 1 ? event.huge : 0.0`, huge},
		{`event.?huge.orValue(0)`, huge},
		{`event.?huge.optMap(n, n)`, huge},
		{`math.greatest(event.huge, 1)`, huge},
		{`dyn([event.huge, 1].reverse().last().value())`, huge},
		{`([[event.huge]].flatten() + [event.huge]).distinct().slice(0, 1)[0]`, huge},
		{`[event.huge, event.total].sort()`, `[12.5,` + huge + `]`},
		{`{"n": event.huge}`, `{"n":` + huge + `}`},
		{`string(event.huge)`, `"` + huge + `"`},
		{`json.encode({"n": [event.huge, 1]})`, `"{\"n\":[` + huge + `,1]}"`},
		{`json.parse(event.inner)`, `{"n":-123456789012345678901234.5,"k":[9007199254740993,0.5]}`},
		{`event.items.sortBy(i, i.n).map(i, i.p)`, `[0.10,1.50]`},
		{`event.items.filter(i, i.n > 1)`, `[{"n":2,"p":1.50}]`},
		{`event.half`, `"\ud800"`},
	})
}

func TestAMissingFieldGivesNullAndAnyOtherFailureItsReason(t *testing.T) {
	expectOutcomes(t, scopeOf(t, order), [][2]string{
		{`event.gone.country`, `null`},
		{`event.none.country`, `null`},
		{`event.none + 1`, `null`},
		{`event.none.lowerAscii()`, `null`},
		{`int(event.none)`, `null`},
		{`event.items[5].n`, `null`},
		{`event.items.map(i, i.gone)`, `null`},
		{`headers["gone"]`, `null`},
		{`event.gone + int(event.type)`, `error: int(event.type) was given a value that is no int`},
		{`event.gone || event.id`, `error: event.id is of type int, not true or false`},
		{`event.type.name`, `error: event.type is of type string, not an object`},
		{`event.type > 10`, `error: event.type > 10 does not work on string and int; convert with string(x), int(x) or double(x)`},
		{`event.day < time`, `error: event.day < time does not work on string and timestamp; timestamp(x) reads a time from a string`},
		{`1 / (event.id - 7)`, `error: 1 / (event.id - 7) divides by zero`},
		{`event.top + 1`, `error: event.top + 1 is out of range`},
		{`event.half.size()`, `error: event.half.size() does not work on a string that is not Unicode`},
		{`parent.sender`, `error: there is no parent, since the event was not unnested`},
	})
}

func TestBoolAndTextTakeNothingElse(t *testing.T) {
	s := scopeOf(t, order)
	for text, want := range map[string]string{
		`event.gone.total > 10`: "event.gone is missing",
		`event.none > 10`:       "event.none is null",
		`event.type`:            "event.type is of type string, not true or false",
	} {
		if _, err := compiled(t, text, Bool).Bool(s); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
	if _, err := compiled(t, `event.id`, Text).Text(s); err == nil || err.Error() != "event.id is of type int, not a string" {
		t.Errorf("got %v", err)
	}
	first, _ := compiled(t, `"a" + event.type`, Text).Text(s)
	second, _ := compiled(t, `"b" + event.type`, Text).Text(s)
	if first != "aPush" || second != "bPush" {
		t.Errorf("got %q and %q", first, second)
	}
}

func TestTypedValuesHaveTheirNaturalTypesAndKeepTheirOwn(t *testing.T) {
	s := scopeOf(t, `{}`)
	typed := s.Event.Tape
	s.Event = typed.Open(tape.Object)
	for name, add := range map[string]func(){
		"price": func() { typed.AppendDecimal([]byte{0x04, 0xe2}, 2) },
		"ratio": func() { typed.AppendFloat(0.1) },
		"day":   func() { typed.AppendDate(19782) },
		"clock": func() { typed.AppendTime(90 * time.Minute) },
		"at":    func() { typed.AppendTimestamp(s.Message.Time) },
		"raw":   func() { typed.AppendBytes([]byte("hi")) },
		"id":    func() { typed.AppendUUID([16]byte{15: 1}) },
	} {
		typed.AppendString(name)
		add()
	}
	typed.Close(s.Event)
	expectOutcomes(t, s, [][2]string{
		{`[event.price == 12.5, event.ratio == 0.1, event.day == timestamp("2024-02-29"), event.at == time]`, `[true,true,true,true]`},
		{`[event.clock.getMinutes(), string(event.raw), event.id.endsWith("-000000000001")]`, `[90,"hi",true]`},
	})
	for key, want := range s.Event.Pairs() {
		got, err := compiled(t, "true ? event."+key.Content()+" : null", Any).Append(s, typed)
		if err != nil || got.Kind() != want.Kind() {
			t.Errorf("%s has kind %d and not %d: %v", key.Content(), got.Kind(), want.Kind(), err)
		}
	}
}

func TestAWrongExpressionIsRefusedWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		` `:                         "is empty",
		`total > 10`:                "undeclared reference to 'total', at column 1; the variables are event,",
		`event.a = 1`:               "at column 9; equality is ==",
		"event.a\u00a0== 1":         "at column 8; that is a no-break space",
		`event.a == “x”`:            "at column 12; use straight quotes",
		`event.a and event.b`:       "at column 9; use &&",
		"true &&\n event.a.lower()": "at line 2, column 15; use lowerAscii()",
		`subject + "x"`:             "it gives string, not true or false",
		`subject.matches("(")`:      "missing closing ): `(`, at column 17",
		`time > timestamp("soon")`:  "is no timestamp, at column 17",
		`yaml.encode(event) == ""`:  "is not offered",
	} {
		_, err := Compile(text, Bool)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestReadsListsTheChainsOfConstantNames(t *testing.T) {
	for text, want := range map[string][][]string{
		`event.actor.login + event["actor"].?id.orValue("")`:   {{"event", "actor", "id"}, {"event", "actor", "login"}},
		`event.items[0].n + event.by[parent.key].n`:            {{"event", "by"}, {"event", "items"}, {"parent", "key"}},
		`event.items.exists(i, i.n > size(headers))`:           {{"event", "items"}, {"headers"}},
		`has(event.a.b) ? [parent][0].c : {"k": subject}["k"]`: {{"event", "a", "b"}, {"parent"}, {"subject"}},
		`1`: nil,
	} {
		if got := compiled(t, text, Any).Reads(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads %v, want %v", text, got, want)
		}
	}
}

func TestCostlyExpressionsStopAtTheLimit(t *testing.T) {
	event := `{"text":"` + strings.Repeat("a", 100_000) + `","list":[` + strings.Repeat("1,", 5000) + `2],"n":900000000}`
	doubled := "[event.text]" + strings.Repeat(".map(x, [x, x])", 40)
	for _, text := range []string{
		`event.list.all(a, event.list.all(b, a + b > 0)) || true`,
		`event.text.replace("a", event.text)`,
		`event.list.map(n, "").join(event.text)`,
		`event.list.map(n, event.text)`,
		`event.text.matches(event.text)`,
		`event.text.matches("(a?){900}b")`,
		`event.text.indexOf(event.text.substring(50000) + "b")`,
		`event.list.hasAll(event.list.map(n, 2))`,
		`lists.range(event.n)`,
		"[event.text]" + strings.Repeat(".map(x, x + x)", 40),
		doubled, doubled + " == " + doubled, doubled + ".flatten(50)", "json.encode(" + doubled + ")", `"%s".format(` + doubled + ")",
	} {
		s := scopeOf(t, event)
		tokens := len(s.Event.Tape.Tokens)
		if got := outcome(t, text, s); !strings.Contains(got, "more than its limit") {
			t.Errorf("%.60s gave %.60s", text, got)
		}
		if len(s.Event.Tape.Tokens) != tokens {
			t.Errorf("%.60s left tokens on the tape", text)
		}
		if got := outcome(t, `event.list.filter(n, n > 1)`, s); got != `[2]` {
			t.Errorf("the next evaluation gave %s", got)
		}
	}
}

func TestAResultKeepsToTheBoundsOfItsTape(t *testing.T) {
	s := scopeOf(t, `{"deep":`+strings.Repeat("[", tape.MaxDepth-1)+strings.Repeat("]", tape.MaxDepth-1)+`}`)
	for text, fits := range map[string]bool{`event.deep`: true, `[event.deep]`: false, `event`: false} {
		if got := outcome(t, text, s); strings.Contains(got, "nested deeper") == fits {
			t.Errorf("%s gave %.60s", text, got)
		}
	}
	for _, text := range []string{`lists.range(100)`, `[event, event]`} {
		s = scopeOf(t, order)
		s.Event.Tape.MaxTokens = 100
		if _, err := compiled(t, text, Any).Append(s, s.Event.Tape); !errors.Is(err, tape.ErrFull) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// commonShapes has the shapes that must allocate nothing.
var commonShapes = map[string]Result{
	`event.total > 10`:               Bool,
	`!event.actor.endsWith("[bot]")`: Bool,
	`event.type in ["Fork", "Push"]`: Bool,
	`event.items.exists(i, i.n < 2)`: Bool,
	`event.customer.country`:         Any,
	`event.gone.country`:             Any,
	`event.total * 100`:              Any,
	`'gh.' + event.type`:             Text,
}

func evaluator(t testing.TB, text string, want Result) (*Scope, func()) {
	e := compiled(t, text, want)
	s := scopeOf(t, strings.Replace(order, `\u00e9`, "é", 1))
	mark := s.Event.Tape.Mark()
	return s, func() {
		var err error
		switch want {
		case Bool:
			_, err = e.Bool(s)
		case Text:
			_, err = e.Text(s)
		default:
			_, err = e.Append(s, s.Event.Tape)
			s.Event.Tape.Truncate(mark)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestCommonExpressionsAllocateNothing(t *testing.T) {
	for text, want := range commonShapes {
		_, evaluate := evaluator(t, text, want)
		if allocations := testing.AllocsPerRun(10, evaluate); allocations > 0 {
			t.Errorf("%s allocates %v times", text, allocations)
		}
	}
}

func BenchmarkCommonExpressions(b *testing.B) {
	for text, want := range commonShapes {
		b.Run(text, func(b *testing.B) {
			s, evaluate := evaluator(b, text, want)
			for b.Loop() {
				evaluate()
			}
			b.ReportMetric(float64(s.Work)/float64(b.N), "work/op")
		})
	}
}
