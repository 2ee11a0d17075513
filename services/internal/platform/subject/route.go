package subject

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// Route sends subjects to tables, as in "orders.{region}.{type} -> shop.orders_{type}".
type Route struct {
	// Stream is the one whose subjects these are. ParseRoutes leaves it empty, which stands for the only stream there is.
	Stream string
	// tokens are the pattern's, with each name in its braces.
	tokens []string
	target string
	// names matches the tables that the target can give.
	names *regexp.Regexp
}

// Column is a token of a subject that the table's name does not use.
type Column struct{ Name, Value string }

var (
	placeholder = regexp.MustCompile(`\{(\w+)\}`)
	notInName   = regexp.MustCompile(`[^a-z0-9_-]`)
)

func isPlaceholder(token string) bool { return token != "" && placeholder.FindString(token) == token }

// ParseRoutes reads routes that are separated by commas. No subject may match two of them.
func ParseRoutes(text string) (routes []Route, err error) {
	var filters []string
	for each := range strings.SplitSeq(text, ",") {
		each = strings.TrimSpace(each)
		if each == "" {
			continue
		}
		at := strings.LastIndex(each, "->")
		if at < 0 {
			return nil, fmt.Errorf("%q has no ->", each)
		}
		r := Route{tokens: strings.Split(strings.TrimSpace(each[:at]), "."), target: strings.TrimSpace(each[at+2:])}
		if err := r.check(); err != nil {
			return nil, fmt.Errorf("in %q, %w", each, err)
		}
		routes = append(routes, r)
		filters = append(filters, r.Filter())
	}
	return routes, CheckFilters(filters)
}

func (r *Route) check() error {
	for i, token := range r.tokens {
		isRepeated := isPlaceholder(token) && slices.Contains(r.tokens[:i], token)
		hasStrayBrace := !isPlaceholder(token) && strings.ContainsAny(token, "{}")
		if isRepeated || hasStrayBrace {
			return fmt.Errorf("%s must be a whole token, with a name of its own", token)
		}
	}
	for _, name := range placeholder.FindAllString(r.target, -1) {
		if !slices.Contains(r.tokens, name) {
			return fmt.Errorf("the subject has no %s", name)
		}
	}
	if !strings.Contains(r.target, ".") {
		r.target = events.DefaultNamespace + "." + r.target
	}
	if _, err := events.ParseTable(placeholder.ReplaceAllString(r.target, "x")); err != nil {
		return err
	}
	var err error
	r.names, err = regexp.Compile("^" + placeholder.ReplaceAllString(strings.Replace(r.target, ".", `\.`, 1), `(?P<$1>[^.]+)`) + "$")
	return err
}

// Filter matches every subject of the route.
func (r Route) Filter() string { return r.filter(func(int) string { return "*" }) }

// filter returns the route's pattern as a subject filter. A placeholder that the table's name uses becomes
// token(i), where i is its place in the pattern. Any other placeholder becomes "*".
func (r Route) filter(token func(i int) string) string {
	tokens := slices.Clone(r.tokens)
	for i, each := range tokens {
		if isPlaceholder(each) && strings.Contains(r.target, each) {
			tokens[i] = token(i)
		} else if isPlaceholder(each) {
			tokens[i] = "*"
		}
	}
	return strings.Join(tokens, ".")
}

// Table gives the table of a subject that matches Filter, and the filter for all subjects that name
// it in the same spelling. Capitals become small letters, and other characters an underscore. The
// table is "" if that does not give a valid name.
func (r Route) Table(subject string) (events.Table, string) {
	tokens := strings.Split(subject, ".")
	table, err := events.ParseTable(placeholder.ReplaceAllStringFunc(r.target, func(name string) string {
		token := tokens[slices.Index(r.tokens, name)]
		if token == "*" || token == ">" {
			return "."
		}
		return notInName.ReplaceAllString(strings.ToLower(token), "_")
	}))
	if err != nil {
		return "", ""
	}
	return table, r.filter(func(i int) string { return tokens[i] })
}

// FilterFor gives a filter whose subjects go to the table, or "" if the route leads to no such table.
func (r Route) FilterFor(table events.Table) string {
	found := r.names.FindStringSubmatch(string(table))
	if found == nil {
		return ""
	}
	filter := r.filter(func(i int) string { return found[r.names.SubexpIndex(strings.Trim(r.tokens[i], "{}"))] })
	// A name that the target uses twice must have the same value both times.
	if named, _ := r.Table(filter); named != table {
		return ""
	}
	return filter
}

// Columns are those that a subject of a stream gives its rows, by the route that it matches.
func Columns(routes []Route, stream, subject string) (columns []Column) {
	for _, r := range routes {
		if r.Stream != "" && r.Stream != stream || !Matches(r.Filter(), subject) {
			continue
		}
		for i, token := range strings.Split(subject, ".") {
			if i < len(r.tokens) && isPlaceholder(r.tokens[i]) && !strings.Contains(r.target, r.tokens[i]) {
				columns = append(columns, Column{strings.Trim(r.tokens[i], "{}"), token})
			}
		}
	}
	return columns
}

// ColumnNames are those of the columns that the route gives its rows.
func (r Route) ColumnNames() (names []string) {
	for _, token := range r.tokens {
		if isPlaceholder(token) && !strings.Contains(r.target, token) {
			names = append(names, strings.Trim(token, "{}"))
		}
	}
	return names
}
