package settings

import (
	"strings"
)

// Key is one entry of the registry.
type Key struct {
	// Name may hold one placeholder, such as <path>, which makes the key a family with no default.
	Name    string
	Aliases []string
	Default string
	Doc     string
	// Job is set on a key that cannot differ between tables.
	Job bool
	kind
	// rule is set on a key of Hudi's that changes the rows. Such a key has no default, and shows only where it is set.
	rule rowRule
}

// match reports whether name is pattern, or pattern with its placeholder filled in.
func match(pattern, name string) (argument string, ok bool) {
	prefix, rest, family := strings.Cut(pattern, "<")
	if !family {
		return "", pattern == name
	}
	_, suffix, _ := strings.Cut(rest, ">")
	if len(name) <= len(prefix)+len(suffix) || !strings.HasPrefix(name, prefix) || !strings.EqualFold(name[len(name)-len(suffix):], suffix) {
		return "", false
	}
	return name[len(prefix) : len(name)-len(suffix)], true
}

// lookUp finds the key that a name or an alias belongs to, or nil.
func lookUp(name string) (*Key, string) {
	for _, section := range Registry() {
		for _, key := range section.Keys {
			if argument, ok := match(key.Name, name); ok {
				return key, argument
			}
			for _, alias := range key.Aliases {
				if argument, ok := match(alias, name); ok {
					return key, argument
				}
			}
		}
	}
	return nil, ""
}

func (k *Key) isFamily() bool { return strings.Contains(k.Name, "<") }

// fill gives the key's name with its placeholder replaced.
func (k *Key) fill(argument string) string {
	prefix, rest, _ := strings.Cut(k.Name, "<")
	_, suffix, _ := strings.Cut(rest, ">")
	return prefix + argument + suffix
}
