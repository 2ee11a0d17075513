package layout

import (
	"cmp"
	"fmt"
	"slices"
)

// WhyReload says why a mirror cannot follow its table from one layout to a later one. It returns "" if it can.
func WhyReload(old, now Table) string {
	switch {
	case old.OID != now.OID:
		return "another table has taken its name"
	case !slices.Equal(old.Key, now.Key) || old.KeyConstraint != now.KeyConstraint:
		return "its key has changed"
	case old.Membership != now.Membership:
		return "its publication has changed"
	// SET UNLOGGED and SET LOGGED leave no other trace, and the changes between them are in no log.
	case now.CanBeUnlogged && old.File != now.File:
		return "PostgreSQL has rewritten or truncated it, and it may have been unlogged for a while"
	}
	return cmp.Or(keptColumnsReason(old, now), addedColumnsReason(old, now), partitionsReason(old, now))
}

func keptColumnsReason(old, now Table) string {
	for _, before := range old.Columns {
		after, isKept := now.column(before.Number)
		if !isKept {
			continue
		}
		isRespelled := slices.ContainsFunc(before.Spellings, func(sum uint32) bool { return !slices.Contains(after.Spellings, sum) })
		switch {
		case !before.widensTo(after.Values):
			return fmt.Sprintf("the type of the column %q has changed", after.Name)
		case isRespelled:
			return fmt.Sprintf("a label or an attribute of the type of the column %q has changed", after.Name)
		// ALTER COLUMN TYPE … USING can change every value, and leaves no trace but these two.
		case old.File != now.File && before.Version != after.Version:
			return fmt.Sprintf("PostgreSQL has rewritten the column %q", after.Name)
		}
	}
	return ""
}

func addedColumnsReason(old, now Table) string {
	added := now.without(old)
	dropped := old.without(now)
	for _, c := range added {
		switch {
		case c.Number <= old.LastNumber:
			return fmt.Sprintf("the column %q was not published before", c.Name)
		// A rewrite puts the default into the rows, and takes it out of the catalog.
		case old.File != now.File:
			return fmt.Sprintf("PostgreSQL has rewritten the table with the new column %q", c.Name)
		// The log may have shown the new column's values in the place of the old one's, under the same name.
		case slices.ContainsFunc(dropped, func(d Column) bool { return d.TypeOID == c.TypeOID }):
			return fmt.Sprintf("the column %q has taken the place of another of its type", c.Name)
		}
	}

	known := len(added)
	for _, number := range now.Unpublished {
		if number > old.LastNumber {
			known++
		}
	}
	if known != now.LastNumber-old.LastNumber {
		return "a column was added and dropped again"
	}
	return ""
}

// partitionsReason finds the ways in which partitions take rows in or out with no change in the log.
func partitionsReason(old, now Table) string {
	for oid, before := range old.Partitions {
		after, isKept := now.Partitions[oid]
		if !isKept || before.Attached != after.Attached || before.File != after.File {
			return "a partition was detached, dropped, truncated or rewritten"
		}
	}
	if len(UnprovenPartitions(old, now)) > 0 {
		return "a partition with rows was attached"
	}
	return ""
}

// UnprovenPartitions returns the OIDs of the new partitions that are not known to have come empty.
func UnprovenPartitions(old, now Table) []uint32 {
	var oids []uint32
	for oid, partition := range now.Partitions {
		if _, isOld := old.Partitions[oid]; !isOld && !partition.CameEmpty {
			oids = append(oids, oid)
		}
	}
	return oids
}

// Defaults returns, by number, the values that the columns added between two layouts have in the earlier rows.
func Defaults(old, now Table) map[int]string {
	defaults := map[int]string{}
	for _, c := range now.without(old) {
		if c.Default != nil {
			defaults[c.Number] = *c.Default
		}
	}
	return defaults
}
