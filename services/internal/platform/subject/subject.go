// Package subject matches NATS subjects and filters.
package subject

import (
	"fmt"
	"strings"
)

// Overlap reports whether some subject matches both filters. A subject is a filter with no wildcard.
func Overlap(a, b string) bool {
	for {
		first, restA, moreA := strings.Cut(a, ".")
		second, restB, moreB := strings.Cut(b, ".")
		switch {
		case first == ">" || second == ">":
			return true
		case first != second && first != "*" && second != "*":
			return false
		case !moreA || !moreB:
			return moreA == moreB
		}
		a, b = restA, restB
	}
}

// Matches reports whether a message on the subject passes the filter. A stored subject can hold a
// token "*" or ">", which is then just text.
func Matches(filter, subject string) bool {
	for {
		wanted, restFilter, moreFilter := strings.Cut(filter, ".")
		token, restSubject, moreSubject := strings.Cut(subject, ".")
		switch {
		case wanted == ">":
			return true
		case wanted != token && wanted != "*":
			return false
		case !moreFilter || !moreSubject:
			return moreFilter == moreSubject
		}
		filter, subject = restFilter, restSubject
	}
}

// CheckFilters refuses what one consumer cannot take: a malformed filter, or two that overlap.
func CheckFilters(filters []string) error {
	for i, filter := range filters {
		tokens := strings.Split(filter, ".")
		for at, token := range tokens {
			if token == "" || strings.ContainsAny(token, " \t\r\n") || token == ">" && at < len(tokens)-1 {
				return fmt.Errorf("%q is not a subject filter", filter)
			}
		}
		for _, earlier := range filters[:i] {
			if Overlap(earlier, filter) {
				return fmt.Errorf("%s and %s overlap", earlier, filter)
			}
		}
	}
	return nil
}

// Covers reports whether every subject that matches inner also matches outer.
func Covers(outer, inner string) bool {
	if takesAnyDepth(inner) && !takesAnyDepth(outer) {
		return false
	}
	return Matches(outer, inner)
}

// takesAnyDepth reports whether the filter's last token is the wildcard ">".
func takesAnyDepth(filter string) bool { return filter == ">" || strings.HasSuffix(filter, ".>") }
