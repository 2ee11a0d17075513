package partition

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Term is one part of a partitioning, such as day(ts).
type Term struct {
	// Transform is written as in table metadata: "identity", "day", "bucket[16]".
	Transform string
	Column    string
}

// String formats the term as Parse reads it.
func (t Term) String() string {
	if name, width, ok := strings.Cut(strings.TrimSuffix(t.Transform, "]"), "["); ok {
		return fmt.Sprintf("%s(%s, %s)", name, width, t.Column)
	}
	if t.Transform == "identity" {
		return t.Column
	}
	return t.Transform + "(" + t.Column + ")"
}

// termPattern matches one term and the comma after it. Its groups are a call's name and its arguments, or else a bare column.
var termPattern = regexp.MustCompile(`^\s*(?:(\w+)\s*\(([^()]*)\)|([^(),]*[^(),\s]))\s*(?:,|$)`)

// Parse reads a list such as "day(ts), bucket(16, user_id), country".
func Parse(text string) ([]Term, error) {
	var terms []Term
	text = strings.TrimSpace(text)
	for text != "" {
		match := termPattern.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("cannot read %q", text)
		}
		term := Term{Transform: "identity", Column: match[3]}
		if match[1] != "" {
			var ok bool
			term, ok = parseCall(match[1], strings.Split(match[2], ","))
			if !ok {
				return nil, fmt.Errorf("%q is not a transform", strings.Trim(match[0], " ,"))
			}
		}
		if at := slices.IndexFunc(terms, term.repeats); at >= 0 {
			return nil, fmt.Errorf("%s repeats %s", term, terms[at])
		}
		terms = append(terms, term)
		text = text[len(match[0]):]
	}
	return terms, nil
}

// repeats reports whether two terms split a column in the same way, or both by time.
func (t Term) repeats(other Term) bool {
	bothByTime := isTime(t.Transform) && isTime(other.Transform)
	return strings.EqualFold(t.Column, other.Column) && (t.Transform == other.Transform || bothByTime)
}

func isTime(transform string) bool {
	return slices.Contains([]string{"year", "month", "day", "hour"}, transform)
}

// parseCall reads a term such as bucket(16, id). It also takes Spark's plurals, and the width on either side, since
// engines differ on that.
func parseCall(name string, args []string) (Term, bool) {
	name = strings.TrimSuffix(strings.ToLower(name), "s")
	for i := range args {
		args[i] = strings.TrimSpace(args[i])
	}
	if isTime(name) || name == "identity" || name == "void" {
		return Term{Transform: name, Column: args[0]}, len(args) == 1 && args[0] != ""
	}
	if (name != "bucket" && name != "truncate") || len(args) != 2 {
		return Term{}, false
	}

	if _, err := strconv.Atoi(args[0]); err != nil {
		slices.Reverse(args)
	}
	width, err := strconv.ParseInt(args[0], 10, 32)
	term := Term{Transform: fmt.Sprintf("%s[%d]", name, width), Column: args[1]}
	return term, err == nil && width > 0 && term.Column != ""
}
