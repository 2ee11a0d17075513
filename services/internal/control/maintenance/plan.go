package maintenance

import (
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
)

// Candidate is what the planner knows of a data file.
type Candidate struct {
	Format      datafile.Format
	Bytes, Rows int64
	// Deleted is how many of its rows delete files may delete.
	Deleted int64
	// Rewrite names the rewrite that made the file, or is "".
	Rewrite string
	// OldSpec is set if the table has another partition spec by now.
	OldSpec bool
}

// Occasion is why a plan is made.
type Occasion struct {
	// Asked is set for `lakemill optimize`, and Full for its --full.
	Asked, Full bool
	// SinceMinor and SinceFull are the times since such a run, or since the table's creation.
	SinceMinor, SinceFull time.Duration
	// Untouched is set if nothing was committed since the last full rewrite.
	Untouched bool
}

func passed(interval, since time.Duration) bool { return interval >= 0 && since >= interval }

func (o Occasion) periodicFull(s *settings.Table) bool {
	return !o.Asked && !o.Untouched && passed(s.Maintenance.FullInterval, o.SinceFull)
}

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

func fragmentLimit(u settings.Maintenance) int64 { return u.TargetSize / u.FragmentRatio }

func undersizedLimit(u settings.Maintenance) int64 {
	return max(int64(float64(u.TargetSize)*u.MinTargetRatio), fragmentLimit(u))
}

// Plan chooses the files of one partition to rewrite, in their order.
func Plan(files []Candidate, s *settings.Table, o Occasion) []Choice {
	if !o.allowed(s) {
		return nil
	}
	u, full := s.Maintenance, o.periodicFull(s)
	isFragment := func(f Candidate) bool { return f.Bytes <= fragmentLimit(u) }
	isUndersized := func(f Candidate) bool { return !isFragment(f) && f.Bytes <= undersizedLimit(u) }
	fragments, _ := measure(files, isFragment)
	undersized, undersizedBytes := measure(files, isUndersized)
	small, _ := measure(files, func(f Candidate) bool { return f.Bytes <= undersizedLimit(u) })
	minor := fragments >= 2 && (fragments >= u.MinorCount || o.Asked || passed(u.MinorInterval, o.SinceMinor))

	var choices []Choice
	for i, f := range files {
		choice := Choice{Index: i, Minor: minor && isFragment(f)}
		switch {
		case o.Full:
			choice.Why = "a full rewrite was asked for"
		case full && u.FullRewritesAll:
			choice.Why = "the periodic full rewrite is due"
		case f.Format == datafile.Avro && u.RewriteAllAvro:
			choice.Why = "it is Avro, and self-optimizing.rewrite-all-avro is on"
		case f.Format != s.TargetFormat && (o.Asked || full):
			choice.Why = fmt.Sprintf("it is %s, and the lasting format is %s", f.Format, s.TargetFormat)
		case f.Deleted > 0 && (o.Asked || full || float64(f.Deleted) > u.DeletedRatio*float64(f.Rows)):
			choice.Why = fmt.Sprintf("%d of its %d rows are deleted", f.Deleted, f.Rows)
		case choice.Minor:
			choice.Why = fmt.Sprintf("it is one of %d fragments", fragments)
		case isUndersized(f) && undersized >= 2 && undersizedBytes >= u.TargetSize:
			choice.Why = fmt.Sprintf("it is one of %d undersized files that together reach the target size", undersized)
		case full && (f.OldSpec || small >= 2 && f.Bytes <= undersizedLimit(u)):
			choice.Why = "the periodic full rewrite is due, and it is small or of an old partition spec"
		default:
			continue
		}
		choices = append(choices, choice)
	}
	return choices
}

// FoldDue reports whether a partition's deletes are to become one position delete file for each data file.
// The delete files beyond that count as fragments do, and go along with any rewrite. Deleted is only an
// estimate so far.
func FoldDue(files []Candidate, surplus int, s *settings.Table, o Occasion) bool {
	u := s.Maintenance
	return o.allowed(s) && surplus > 0 &&
		(o.Asked || o.periodicFull(s) || surplus >= u.MinorCount || passed(u.MinorInterval, o.SinceMinor) || len(Plan(files, s, o)) > 0)
}

// measure counts the files that match, and their bytes. Files that all came out of one rewrite count
// as one: merging them again would give the same files, for ever.
func measure(files []Candidate, match func(Candidate) bool) (count int, bytes int64) {
	matching := slices.DeleteFunc(slices.Clone(files), func(f Candidate) bool { return !match(f) })
	for _, f := range matching {
		bytes += f.Bytes
	}
	if len(matching) > 0 && !slices.ContainsFunc(matching, func(f Candidate) bool { return f.Rewrite == "" || f.Rewrite != matching[0].Rewrite }) {
		return 1, bytes
	}
	return len(matching), bytes
}

// mayBeDue is false only if Plan would choose nothing of a partition with these totals.
func mayBeDue(p *partitionstats.Partition, s *settings.Table, o Occasion) bool {
	u := s.Maintenance
	switch {
	case !o.allowed(s):
		return false
	case o.Asked, o.periodicFull(s), p.PositionFiles+p.EqualityFiles > 0, p.AvroFiles > 0 && u.RewriteAllAvro:
		return true
	case p.Files < 2 || p.NextSmallest > undersizedLimit(u):
		return false
	}
	return p.Bytes >= u.TargetSize || p.Files >= int64(u.MinorCount) || passed(u.MinorInterval, o.SinceMinor)
}
