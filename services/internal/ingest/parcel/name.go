package parcel

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Name is that of a parcel's file. It says all that is needed to deliver the parcel, so a listing does for that.
type Name struct {
	// Write is the name of the write that stored the parcel, and Previous that of the parcel before it in the chain,
	// or "". They tell a committed parcel from what a failed write has left.
	Write, Previous string
	Table           events.Table
	Chain           string
	// The parcel has the sections of the chain after After, up to and with Last.
	After, Last uint64
	// Since is when the bus stored the first message of the batch that made the parcel, in nanoseconds since 1970. It is 0
	// if the batch had no message, as in a replay.
	Since int64
	// Substitute marks a parcel that stands for some which are gone. It has one section for all of its numbers.
	Substitute bool
}

const (
	parcelSuffix     = "parcel"
	substituteSuffix = "substitute"
)

var namePattern = regexp.MustCompile(
	`^(writer\d+-\d+-\d+-)([a-z0-9_-]+\.[a-z0-9_-]+)\.([A-Z2-7]+)\.(\d+)\.(\d+)\.((?:writer\d+-\d+-\d+-)?)` +
		`(?:\.([1-9]\d*))?\.(parcel|substitute)$`)

func (n Name) String() string {
	suffix := parcelSuffix
	if n.Substitute {
		suffix = substituteSuffix
	}
	if n.Since > 0 {
		suffix = strconv.FormatInt(n.Since, 10) + "." + suffix
	}
	return fmt.Sprintf("%s%s.%s.%d.%d.%s.%s", n.Write, n.Table, n.Chain, n.After, n.Last, n.Previous, suffix)
}

// Key is where a source table's parcel lies in the warehouse.
func (n Name) Key(source events.Table) string { return commit.ParcelFolder(source) + n.String() }

// ParseKey reads the name in a key of the warehouse. It reports false for a file that is no parcel.
func ParseKey(key string) (Name, bool) {
	parts := namePattern.FindStringSubmatch(path.Base(key))
	if parts == nil {
		return Name{}, false
	}
	after, afterErr := strconv.ParseUint(parts[4], 10, 64)
	last, lastErr := strconv.ParseUint(parts[5], 10, 64)
	since, sinceErr := strconv.ParseInt(cmp.Or(parts[7], "0"), 10, 64)
	name := Name{
		Write: parts[1], Table: events.Table(parts[2]), Chain: parts[3],
		After: after, Last: last, Previous: parts[6], Since: since, Substitute: parts[8] == substituteSuffix,
	}
	return name, afterErr == nil && lastErr == nil && sinceErr == nil && after < last
}

// SourceOfKey returns the table whose folder a parcel's key is in.
func SourceOfKey(key string) events.Table {
	folder := path.Dir(strings.TrimPrefix(key, commit.AllParcels))
	return events.Table(strings.Replace(folder, "/", ".", 1))
}
