// Package choice says which of a database's tables are mirrored, and under which names.
package choice

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// defaultSchema is the schema of a name that is given with none.
const defaultSchema = "public"

// Choice is what --postgres-tables and --postgres-namespace say.
type Choice struct {
	patterns []pattern
	// namespaces has the namespace of each renamed schema, by the schema's name in lower case.
	namespaces map[string]string
}

type pattern struct {
	text          string
	schema, table *regexp.Regexp
}

// Name is a table's name in PostgreSQL.
type Name struct{ Schema, Table string }

func (n Name) String() string { return n.Schema + "." + n.Table }

// Parse takes the values of the two flags.
func Parse(tables, namespaces []string) (*Choice, error) {
	c := &Choice{namespaces: map[string]string{}}
	for _, text := range tables {
		p, err := parsePattern(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		c.patterns = append(c.patterns, p)
	}
	for _, text := range namespaces {
		if err := c.addNamespace(strings.TrimSpace(text)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func parsePattern(text string) (pattern, error) {
	schema, table, hasSchema := strings.Cut(text, ".")
	if !hasSchema {
		schema, table = defaultSchema, text
	}
	if schema == "" || table == "" || strings.Contains(text, `"`) {
		return pattern{}, fmt.Errorf("--postgres-tables takes names such as orders, sales.orders or sales.*, with no quotes, not %q", text)
	}
	return pattern{text: text, schema: wildcard(schema), table: wildcard(table)}, nil
}

// wildcard matches a whole name in any letter case, with * for any text.
func wildcard(text string) *regexp.Regexp {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(text, "?"))
	return regexp.MustCompile("(?is)^" + strings.ReplaceAll(quoted, `\*`, ".*") + "$")
}

func (c *Choice) addNamespace(text string) error {
	schema, namespace, hasSchema := strings.Cut(text, "=")
	if !hasSchema {
		schema, namespace = defaultSchema, text
	}
	if _, err := events.ParseTable(namespace + ".table"); err != nil || schema == "" {
		return fmt.Errorf("--postgres-namespace takes NAME or SCHEMA=NAME, where NAME is 1 to 64 of a-z, 0-9, _ and - "+
			"and is not %s; not %q", events.ReservedNamespace, text)
	}
	schema = strings.ToLower(schema)
	if _, isRepeated := c.namespaces[schema]; isRepeated {
		return fmt.Errorf("--postgres-namespace names the schema %q twice", schema)
	}
	c.namespaces[schema] = namespace
	return nil
}

// IsAll reports whether no tables were named.
func (c *Choice) IsAll() bool { return len(c.patterns) == 0 }

// Takes reports whether a table is chosen.
func (c *Choice) Takes(name Name) bool {
	return c.IsAll() || slices.ContainsFunc(c.patterns, func(p pattern) bool { return p.matches(name) })
}

func (p pattern) matches(name Name) bool {
	return p.schema.MatchString(name.Schema) && p.table.MatchString(name.Table)
}

// Unused has a sentence for each value of the flags that fits none of a database's tables.
func (c *Choice) Unused(names []Name) []string {
	var sentences []string
	for _, p := range c.patterns {
		if !slices.ContainsFunc(names, p.matches) {
			sentences = append(sentences, fmt.Sprintf("--postgres-tables names %q, which matches no table", p.text))
		}
	}
	for schema := range c.namespaces {
		isRenamed := func(name Name) bool { return strings.ToLower(name.Schema) == schema && c.Takes(name) }
		if !slices.ContainsFunc(names, isRenamed) {
			sentences = append(sentences, fmt.Sprintf("--postgres-namespace renames the schema %q, which has no chosen table", schema))
		}
	}
	slices.Sort(sentences)
	return sentences
}

var unsafeCharacter = regexp.MustCompile(`[^a-z0-9_-]`)

// Mirror returns the name of a table's mirror.
func (c *Choice) Mirror(name Name) (events.Table, error) {
	namespace, isRenamed := c.namespaces[strings.ToLower(name.Schema)]
	if !isRenamed {
		namespace = safe(name.Schema)
	}
	return events.ParseTable(namespace + "." + safe(name.Table))
}

func safe(name string) string { return unsafeCharacter.ReplaceAllString(strings.ToLower(name), "_") }
