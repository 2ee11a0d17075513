package compaction

import (
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
)

// This file has the rules for what to rewrite, as pure functions.

// Candidate is what the rules know of a data file.
type Candidate struct {
	Format      datafile.Format
	Bytes, Rows int64
	// Deleted is how many of its rows delete files may delete.
	Deleted int64
	// Rewrite names the rewrite that made the file, or is "".
	Rewrite string
	// OldSpec is set if new files get another partition spec than this one has.
	OldSpec bool
}

// sameRewrite reports whether one rewrite made both files.
func (c Candidate) sameRewrite(other Candidate) bool {
	return c.Rewrite != "" && c.Rewrite == other.Rewrite
}

// Occasion is why a plan is made.
type Occasion struct {
	// Asked is set for `lakemill optimize`, and Full for its --full.
	Asked, Full bool
	// SinceMinor and SinceFull are the times since such a run, or since the table's creation. For one partition,
	// SinceMinor is the time for which it has had no new file, if that is longer.
	SinceMinor, SinceFull time.Duration
	// Untouched is set if nothing was committed since the last full rewrite.
	Untouched bool
}

// passed reports whether an interval is over. One below zero never is.
func passed(interval, since time.Duration) bool { return interval >= 0 && since >= interval }

// periodicFull reports whether the periodic full rewrite is due.
func (o Occasion) periodicFull(s *settings.Table) bool {
	return !o.Asked && !o.Untouched && passed(s.Maintenance.FullInterval, o.SinceFull)
}

// allowed reports whether anything may be rewritten. A user's request overrides the settings that turn compaction off.
func (o Occasion) allowed(s *settings.Table) bool {
	return o.Asked || s.Maintenance.Enabled && s.Maintenance.Compact
}

// Choice is a file to rewrite, by its place among the candidates.
type Choice struct {
	Index int
	Why   string
	// Minor is set on a fragment that is merged.
	Minor bool
}

// undersizedLimit is the size up to which a larger file is undersized. Such files are merged once they fill a whole one.
func undersizedLimit(m settings.Maintenance) int64 {
	return max(int64(float64(m.TargetSize)*m.MinTargetRatio), fragmentLimit(m))
}

// meantForEveryEngine reports whether the table's writer makes only Parquet and position deletes. Any Avro file or
// equality delete is then left from before a switch, and is due at once, since it keeps some engines out.
func meantForEveryEngine(s *settings.Table) bool {
	return s.DeletesByPosition() && s.LandingFormat == datafile.Parquet && s.TargetFormat == datafile.Parquet
}

// Choose chooses the files of one partition to rewrite, in their order.
func Choose(files []Candidate, s *settings.Table, o Occasion) []Choice {
	if !o.allowed(s) {
		return nil
	}
	m := s.Maintenance
	isSmall := func(f Candidate) bool { return f.Bytes <= undersizedLimit(m) }
	isUndersized := func(f Candidate) bool { return isSmall(f) && f.Bytes > fragmentLimit(m) }
	small, _ := measure(files, isSmall)
	undersized, undersizedBytes := measure(files, isUndersized)

	full := o.periodicFull(s)
	fragments := fragmentsToMerge(files, m, o)

	var choices []Choice
	for i, f := range files {
		choice := Choice{Index: i, Minor: fragments[i]}
		switch {
		case o.Full:
			choice.Why = "a full rewrite was asked for"
		case full && m.FullRewritesAll:
			choice.Why = "the periodic full rewrite is due"
		case f.Format == datafile.Avro && m.RewriteAllAvro:
			choice.Why = "it is Avro, and self-optimizing.rewrite-all-avro is on"
		case f.Format == datafile.Avro && meantForEveryEngine(s):
			choice.Why = "it is Avro, and the table has been switched to Parquet with position deletes"
		case f.Format != s.TargetFormat && (o.Asked || full):
			choice.Why = fmt.Sprintf("it is %s, and the lasting format is %s", f.Format, s.TargetFormat)
		case f.Deleted > 0 && (o.Asked || full || float64(f.Deleted) > m.DeletedRatio*float64(f.Rows)):
			choice.Why = fmt.Sprintf("%d of its %d rows are deleted", f.Deleted, f.Rows)
		case choice.Minor:
			choice.Why = fmt.Sprintf("it is one of %d fragments", len(fragments))
		case isUndersized(f) && undersized >= 2 && undersizedBytes >= m.TargetSize:
			choice.Why = fmt.Sprintf("it is one of %d undersized files that together reach the target size", undersized)
		case full && (f.OldSpec || (isSmall(f) && small >= 2)):
			choice.Why = "the periodic full rewrite is due, and it is small or of an old partition spec"
		default:
			continue
		}
		choices = append(choices, choice)
	}
	return choices
}

// FoldDue reports whether a partition's deletes are to be folded into one position delete file for each data file.
// surplus counts the delete files beyond that one. They trigger a fold as fragments trigger a merge, and they are also
// folded along with any rewrite in the partition. The candidates' Deleted need only be an estimate.
func FoldDue(files []Candidate, surplus int, s *settings.Table, o Occasion) bool {
	if !o.allowed(s) || surplus <= 0 {
		return false
	}
	minor := surplus >= s.Maintenance.MinorCount || passed(s.Maintenance.MinorInterval, o.SinceMinor)
	return o.Asked || o.periodicFull(s) || minor || meantForEveryEngine(s) || len(Choose(files, s, o)) > 0
}

// convertsDeletes reports whether one equality delete file, or one delete file in Avro, makes its partition due. A
// partition may have no Avro data file, and still keep some engines out and the read-optimized view from moving.
func convertsDeletes(s *settings.Table, o Occasion) bool {
	return o.allowed(s) && (o.Asked || s.Maintenance.RewriteAllAvro || meantForEveryEngine(s))
}

// measure counts the files that match, and their bytes. Files that all came out of one rewrite count
// as one: merging them again would give the same files, for ever.
func measure(files []Candidate, match func(Candidate) bool) (count int, bytes int64) {
	matching := slices.DeleteFunc(slices.Clone(files), func(f Candidate) bool { return !match(f) })
	for _, f := range matching {
		bytes += f.Bytes
	}
	ofOtherOrigin := func(f Candidate) bool { return !f.sameRewrite(matching[0]) }
	if len(matching) > 0 && !slices.ContainsFunc(matching, ofOtherOrigin) {
		return 1, bytes
	}
	return len(matching), bytes
}

// mayBeDue is false only if Choose would choose nothing of a partition with these statistics.
func mayBeDue(p *partitionstats.Partition, s *settings.Table, o Occasion) bool {
	m := s.Maintenance
	switch {
	case !o.allowed(s):
		return false
	case o.Asked, o.periodicFull(s), p.PositionFiles+p.EqualityFiles > 0, p.AvroFiles > 0 && m.RewriteAllAvro:
		return true
	case p.AvroFiles > 0 && meantForEveryEngine(s):
		return true
	case p.Files < 2 || p.NextSmallest > undersizedLimit(m):
		return false
	}
	return p.Bytes >= m.TargetSize || p.Files >= int64(m.MinorCount) || passed(m.MinorInterval, o.SinceMinor)
}
