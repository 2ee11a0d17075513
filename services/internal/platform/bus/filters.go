package bus

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// versionKey is where a server from 2.11 on puts its version, in the metadata of a stream or a
// consumer that it hosts. The server that a client is connected to can be another one.
const versionKey = "_nats.ver"

// handlesSeveralFilters reports whether the server that wrote the metadata is known to deliver every
// message to a consumer with several filters. Older ones pass over messages, and leave no trace of it
// in the consumer's sequence:
//
//	filters                  mended in        nats-server issue
//	a and a.>                2.11.2           6824
//	a.b and a.*.c            2.11.10, 2.12.1  7336
//	a.*.c and a.b.d          2.11.12, 2.12.4  7713
func handlesSeveralFilters(metadata map[string]string) bool {
	// A release candidate counts as the release before it.
	release, _, isCandidate := strings.Cut(metadata[versionKey], "-")
	var major, minor, patch int
	if _, err := fmt.Sscanf(release, "%d.%d.%d", &major, &minor, &patch); err != nil {
		return false
	}
	if isCandidate {
		patch--
	}
	switch {
	case major != 2:
		return major > 2
	case minor == 11:
		return patch >= 12
	case minor == 12:
		return patch >= 4
	}
	return minor > 12
}

// matchesAny reports whether a message on the subject passes one of the filters.
func matchesAny(filters []string, name string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return subject.Matches(filter, name) })
}

// withoutCovered drops each filter that adds no subject to the others.
func withoutCovered(filters []string) []string {
	var kept []string
	for _, filter := range filters {
		if slices.ContainsFunc(kept, func(other string) bool { return subject.Covers(other, filter) }) {
			continue
		}
		kept = slices.DeleteFunc(kept, func(other string) bool { return subject.Covers(filter, other) })
		kept = append(kept, filter)
	}
	return kept
}

// disjoint returns filters that cover the given ones and of which no two overlap, as a server demands
// of one consumer's. Two that overlap are replaced by their cover.
func disjoint(filters []string) []string {
	var kept []string
	for _, filter := range filters {
		for {
			at := slices.IndexFunc(kept, func(other string) bool { return subject.Overlap(other, filter) })
			if at < 0 {
				break
			}
			filter = cover([]string{filter, kept[at]})
			kept = slices.Delete(kept, at, at+1)
		}
		kept = append(kept, filter)
	}
	return kept
}

// cover returns the narrowest one filter that matches all that any of the filters does.
func cover(filters []string) string {
	if len(filters) == 0 {
		return ">"
	}
	common := strings.Split(filters[0], ".")
	for _, filter := range filters[1:] {
		tokens := strings.Split(filter, ".")
		last := min(len(common), len(tokens)) - 1
		isOpen := len(common) != len(tokens) || common[last] == ">" || tokens[last] == ">"
		common = common[:last+1]
		for i := range common {
			if common[i] != tokens[i] {
				common[i] = "*"
			}
		}
		if isOpen {
			common[last] = ">"
		}
	}
	return strings.Join(common, ".")
}

// intersection returns the filter that matches just what both do. The two must overlap.
func intersection(a, b string) string {
	first := strings.Split(a, ".")
	second := strings.Split(b, ".")
	for i, token := range first {
		switch {
		case second[i] == ">":
			return strings.Join(first, ".")
		case token == ">":
			return strings.Join(append(first[:i], second[i:]...), ".")
		case token == "*":
			first[i] = second[i]
		}
	}
	return strings.Join(first, ".")
}
