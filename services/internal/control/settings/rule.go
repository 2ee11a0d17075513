package settings

import (
	"errors"
	"maps"
	"regexp"
	"slices"
)

// Some of Hudi's keys decide which rows a table has, so ignoring one would silently give other rows than Hudi did. Each of
// these has a rule, which gives a value its effect or refuses it. A rule sees the whole table, since a value is harmless
// where it would do nothing in Hudi either: a payload class, say, in a table that has no record key.

// rowRule applies a value, which is not empty, or says why it cannot. argument is what fills the key's placeholder.
type rowRule func(t *Table, argument, value string) error

// rowKey makes a key that has a rule. accepted names the values that the rule takes, for the reference page.
func rowKey(name, accepted, doc string, rule rowRule, aliases ...string) *Key {
	keep := func(_ *Table, _, text string) (string, error) { return text, nil }
	return &Key{Name: name, Aliases: aliases, Doc: doc, kind: kind{accepted, keep}, rule: rule}
}

// ChangesRows reports whether a registered name is that of a key with a rule, or of data expiry. Releases of format
// version 1 ignored those.
func ChangesRows(name string) bool {
	key, _ := lookUp(name)
	return key != nil && (key.rule != nil || IsDataExpiryKey(name))
}

// applyRowRules runs the rule of each key that has a value.
func (t *Table) applyRowRules() error {
	names := slices.Sorted(maps.Keys(t.Values))
	for _, section := range Registry() {
		for _, key := range section.Keys {
			if key.rule == nil {
				continue
			}
			if err := t.applyRowRule(key, names); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Table) applyRowRule(key *Key, names []string) error {
	for _, name := range names {
		argument, matches := match(key.Name, name)
		if !matches || t.Values[name] == "" {
			continue
		}
		if err := key.rule(t, argument, t.Values[name]); err != nil {
			return &conflict{name, err.Error()}
		}
	}
	return nil
}

// only makes a rule that takes these values, in any letter case, and refuses any other where it matters.
func only(matters func(*Table) bool, reason string, harmless ...string) rowRule {
	return func(t *Table, _, value string) error {
		if _, err := findChoice(value, harmless); err == nil || !matters(t) {
			return nil
		}
		return errors.New(reason)
	}
}

// matching is like only, for the values that a pattern matches.
func matching(matters func(*Table) bool, reason string, harmless *regexp.Regexp) rowRule {
	return func(t *Table, _, value string) error {
		if harmless.MatchString(value) || !matters(t) {
			return nil
		}
		return errors.New(reason)
	}
}
