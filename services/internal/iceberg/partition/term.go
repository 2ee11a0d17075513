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
	// Transform is spelled as in table metadata: "identity", "day", "bucket[16]".
	Transform string
	Column    string
}

// String spells the term as Parse reads it.
func (t Term) String() string {
	if name, width, ok := strings.Cut(strings.TrimSuffix(t.Transform, "]"), "["); ok {
		return fmt.Sprintf("%s(%s, %s)", name, width, t.Column)
	}
	if t.Transform == "identity" {
		return t.Column
	}
	return t.Transform + "(" + t.Column + ")"
}

var termPattern = regexp.MustCompile(`^\s*(?:(\w+)\s*\(([^()]*)\)|([^(),]*[^(),\s]))\s*(?:,|$)`)

// Parse reads a list such as "day(ts), bucket(16, user_id), country".
func Parse(text string) ([]Term, error) {
	var terms []Term
	for text = strings.TrimSpace(text); text != ""; {
		match := termPattern.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("cannot read %q", text)
		}
		term, ok := Term{"identity", match[3]}, true
		if match[1] != "" {
			term, ok = parseCall(strings.ToLower(match[1]), strings.Split(match[2], ","))
		}
		if !ok {
			return nil, fmt.Errorf("%q is not a transform", strings.Trim(match[0], " ,"))
		}
		for _, earlier := range terms {
			if strings.EqualFold(earlier.Column, term.Column) && (earlier.Transform == term.Transform || isTime(earlier.Transform) && isTime(term.Transform)) {
				return nil, fmt.Errorf("%s repeats %s", term, earlier)
			}
		}
		terms, text = append(terms, term), text[len(match[0]):]
	}
	return terms, nil
}

func isTime(transform string) bool {
	return slices.Contains([]string{"year", "month", "day", "hour"}, transform)
}

// parseCall also takes Spark's plurals, and the width on either side, since engines differ on that.
func parseCall(name string, args []string) (Term, bool) {
	for i := range args {
		args[i] = strings.TrimSpace(args[i])
	}
	if name = strings.TrimSuffix(name, "s"); isTime(name) || name == "identity" || name == "void" {
		return Term{name, args[0]}, len(args) == 1 && args[0] != ""
	}
	if name != "bucket" && name != "truncate" || len(args) != 2 {
		return Term{}, false
	}
	if _, err := strconv.Atoi(args[0]); err != nil {
		slices.Reverse(args)
	}
	width, err := strconv.ParseInt(args[0], 10, 32)
	return Term{fmt.Sprintf("%s[%d]", name, width), args[1]}, err == nil && width > 0 && args[1] != ""
}
