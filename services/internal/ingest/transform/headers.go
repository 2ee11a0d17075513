package transform

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
)

const (
	// NATSColumn is the struct that has what comes from the message, and not from its events.
	NATSColumn = "_nats"
	// HeadersColumn is the path of the map that has a message's headers.
	HeadersColumn = NATSColumn + ".headers"
	// AllHeaders in Options.Headers stands for every header of a message.
	AllHeaders = "*"
)

// header is one entry of HeadersColumn.
type header struct {
	// name is in lower case, and spelling is as the message has it.
	name, spelling string
	value          string
}

// keptHeaders returns the headers that wanted names, in the order of their names. Names that differ only in letter case
// are one header, and several values are joined with commas, as HTTP has it.
func keptHeaders(all nats.Header, wanted []string) []header {
	if len(all) == 0 || len(wanted) == 0 {
		return nil
	}
	var found []header
	for spelling, values := range all {
		name := strings.ToLower(validText(spelling))
		if isWanted(name, wanted) {
			found = append(found, header{name: name, spelling: spelling, value: validText(strings.Join(values, ", "))})
		}
	}
	slices.SortFunc(found, func(a, b header) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.spelling, b.spelling))
	})

	merged := found[:0]
	for _, h := range found {
		if last := len(merged) - 1; last >= 0 && merged[last].name == h.name {
			merged[last].value += ", " + h.value
		} else {
			merged = append(merged, h)
		}
	}
	return merged
}

// isWanted leaves Lakemill-Types out of AllHeaders, since a replay may add that to a message. Lakemill-Once is no
// header of the user's either.
func isWanted(name string, wanted []string) bool {
	if wanted[0] == AllHeaders {
		return !strings.EqualFold(name, events.TypesHeader) && name != events.OnceHeader
	}
	return slices.Contains(wanted, name)
}
