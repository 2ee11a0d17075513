package predicate

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// This file spells the commonest conditions of SQL in CEL. Its result is only ever shown, as a hint.

var sqlToken = regexp.MustCompile(`'(?:[^']|'')*'|"[^"]*"|-?\d[\d.]*|[\pL_][\pL\d_.]*|<>|[<>!=]=|&&|\|\||\S`)

var sameMeaning = map[string]string{
	"and": "&&", "or": "||", "=": "==", "<>": "!=", "true": "true", "false": "false",
	"==": "==", "!=": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">=", "&&": "&&", "||": "||", "(": "(", ")": ")",
}

// translation goes through the tokens of SQL, and appends those of CEL.
type translation struct {
	root *schema.Field
	in   []string
	out  []string
	// column is the last one that was named, and failed is set by a token that has no translation.
	column *schema.Field
	failed bool
}

func fromSQL(text string, root *schema.Field) (string, bool) {
	t := &translation{root: root, in: sqlToken.FindAllString(text, -1)}
	t.takes("where")
	for len(t.in) > 0 && !t.failed {
		t.step()
	}
	var spelled strings.Builder
	for i, token := range t.out {
		if i > 0 && token != ")" && !strings.HasSuffix(t.out[i-1], "(") {
			spelled.WriteByte(' ')
		}
		spelled.WriteString(token)
	}
	return spelled.String(), !t.failed
}

func (t *translation) step() {
	switch {
	case t.takes("is", "null"):
		t.wrapLast("!has(", ")")
	case t.takes("is", "not", "null"):
		t.wrapLast("has(", ")")
	case t.takes("in", "("):
		t.wrapLast("", " in "+t.list())
	case t.takes("not", "in", "("):
		t.wrapLast("!(", " in "+t.list()+")")
	case t.takes("not", "("):
		t.out = append(t.out, "!(")
	case t.takes("like"):
		t.wrapLast("", t.pattern())
	case sameMeaning[strings.ToLower(t.in[0])] != "":
		t.out = append(t.out, sameMeaning[strings.ToLower(t.next())])
	default:
		t.out = append(t.out, t.operand())
	}
}

// takes passes over some words, if they come next.
func (t *translation) takes(words ...string) bool {
	if len(t.in) < len(words) || !strings.EqualFold(strings.Join(t.in[:len(words)], " "), strings.Join(words, " ")) {
		return false
	}
	t.in = t.in[len(words):]
	return true
}

func (t *translation) next() string {
	if len(t.in) == 0 {
		t.failed = true
		return " "
	}
	token := t.in[0]
	t.in = t.in[1:]
	return token
}

func (t *translation) wrapLast(before, after string) {
	if len(t.out) == 0 {
		t.failed = true
		return
	}
	t.out[len(t.out)-1] = before + t.out[len(t.out)-1] + after
}

// operand translates a column or a constant.
func (t *translation) operand() string {
	if len(t.in) > 1 && t.in[1][0] == '\'' && (t.takes("timestamp") || t.takes("date")) {
		return "timestamp(" + strconv.Quote(textOf(t.next())) + ")"
	}
	token := t.next()
	if path := t.root.Find(strings.TrimPrefix(strings.Trim(token, `"`), "row.")); path != nil {
		// After a comparison, double quotes may hold a column, as in SQL, or text, as in CEL.
		t.failed = t.failed || token[0] == '"' && !t.beginsCondition()
		t.column = path.Last()
		return spellPath(path)
	}
	if _, err := strconv.ParseFloat(token, 64); err == nil {
		return token
	}
	t.failed = t.failed || len(token) < 2 || token[0] != '\'' && token[0] != '"'
	if t.failed {
		return ""
	}
	text := strconv.Quote(textOf(token))
	if t.column != nil && (t.column.Kind == schema.Date || t.column.Kind == schema.Timestamp || t.column.Kind == schema.TimestampTz) {
		return "timestamp(" + text + ")"
	}
	return text
}

// beginsCondition reports whether the next token is the first of a condition.
func (t *translation) beginsCondition() bool {
	return len(t.out) == 0 || slices.Contains([]string{"&&", "||", "(", "!("}, t.out[len(t.out)-1])
}

// textOf takes the quotes off a token.
func textOf(token string) string { return strings.ReplaceAll(token[1:max(len(token)-1, 1)], "''", "'") }

// list translates the constants up to a closing bracket.
func (t *translation) list() string {
	elements := []string{t.operand()}
	for t.takes(",") {
		elements = append(elements, t.operand())
	}
	t.failed = t.failed || !t.takes(")")
	return "[" + strings.Join(elements, ", ") + "]"
}

// pattern translates one that has a % at its start, at its end or at both. Engines do not agree on what a backslash means.
func (t *translation) pattern() string {
	text, atStart := strings.CutPrefix(textOf(t.next()), "%")
	text, atEnd := strings.CutSuffix(text, "%")
	t.failed = t.failed || strings.ContainsAny(text, `%_\`) || !atStart && !atEnd
	function := "contains"
	if !atStart {
		function = "startsWith"
	} else if !atEnd {
		function = "endsWith"
	}
	return "." + function + "(" + strconv.Quote(text) + ")"
}
