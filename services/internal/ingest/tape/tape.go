// Package tape is the form in which an event travels from its format to the row builder: a flat list of tokens,
// one for each value and each key.
//
// Tokens get onto a tape in two ways. Parse indexes JSON text, and leaves numbers and strings as spans of that
// text. The Append methods add typed values, which is how other formats, envelopes and transforms make events.
// Every value also has a JSON form, which is what a reject, a rescued value or a JSON column holds.
package tape

// MaxDepth is the deepest nesting that Parse accepts. A format that appends values must keep to it too.
const MaxDepth = 1000

// Kind is the type of a value.
type Kind uint8

// The kinds of JSON. A number or a string of these kinds is a span of the parsed text.
const (
	Null Kind = iota
	False
	True
	// Integer is a number with no fraction and no exponent.
	Integer
	// Real is any other number.
	Real
	// String has no escapes, so its content is the text between its quotes.
	String
	// Escaped is a string that needs Unescape.
	Escaped
	Array
	Object
)

// The typed kinds. Each has an Append method of its name.
const (
	Text Kind = Object + 1 + iota
	Long
	Float
	Double
	Decimal
	// QuotedDecimal is a Decimal whose JSON form is a string.
	QuotedDecimal
	Date
	Time
	Timestamp
	TimestampTz
	Bytes
	UUID
)

// IsTyped reports whether the kind is none of JSON's.
func (k Kind) IsTyped() bool { return k > Object }

// Token is one value, or one key. An array's elements follow it, and so do an object's keys and values in turn.
type Token struct {
	// Start and End span a parsed value's text, with its quotes or brackets, or an appended value's data.
	Start, End uint32
	// Next is the index of the first token after the value and all that it holds.
	Next uint32
	label
}

// label is a struct of its own because Go keeps a struct in registers only if it has at most four fields.
type label struct {
	Kind Kind
	// appended is set if the token spans no JSON text.
	appended bool
}

// Tape holds values. Its zero value is empty, and it can be used again and again.
type Tape struct {
	Tokens []Token
	// MaxTokens, unless it is zero, is about the most that Parse and AppendCopy put on the tape. Past it they set full.
	MaxTokens int
	full      bool
	// text is the JSON that Parse was given, and data holds the content of the appended values.
	text, data []byte
	// badText is set once a Text that is not UTF-8 has been appended.
	badText bool
	// zeros adds up the scales of the decimals, each of which may be printed as that many zeros.
	zeros int
	// printed and unescaped are the buffers behind what JSON and Scalar return.
	printed, unescaped []byte
}

// Reset empties the tape, and lets go of the text that it parsed.
func (t *Tape) Reset() {
	t.Tokens = t.Tokens[:0]
	t.text = nil
	t.data = t.data[:0]
	t.badText = false
	t.zeros = 0
	t.full = false
}

// Mark is the end of a tape at some moment.
type Mark struct{ tokens, data int }

// Mark returns the end of the tape, for Truncate.
func (t *Tape) Mark() Mark { return Mark{len(t.Tokens), len(t.data)} }

// Truncate drops what was appended after the mark.
func (t *Tape) Truncate(m Mark) {
	t.Tokens = t.Tokens[:m.tokens]
	t.data = t.data[:m.data]
}
