package dataexpiry

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/predicate"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/removal"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Selector is a removal.Selector for the expired rows of one version of a table. Only one goroutine may use it.
type Selector struct {
	// SawMisfit is set once a live row was seen whose text is not of the pattern.
	SawMisfit bool
	// SawSeconds is set once a live row was seen whose number looks like seconds, where milliseconds are expected.
	SawSeconds bool

	options Options
	head    *catalog.Table
	column  schema.Path
	cutoff  time.Time
	// expired holds for the expired values. It is nil for text that does not sort as its times do.
	expired *predicate.Predicate
	// cutoffText is the cutoff in the pattern, for text that does sort so.
	cutoffText string
	// young has the partitions or files, by unitOf, that may have a value after the cutoff. It is empty at the level Row.
	young map[string]bool
}

// NewSelector reads the table's manifests, unless the level is Row. It reads only the data files of which the
// metadata proves nothing.
func NewSelector(ctx context.Context, head *catalog.Table, options Options, cutoff time.Time) (*Selector, error) {
	column, err := options.Column(head.Columns())
	if err != nil {
		return nil, err
	}
	s := &Selector{options: options, head: head, column: column, cutoff: cutoff, young: map[string]bool{}}
	if s.isText() {
		var sorts bool
		s.cutoffText, sorts = options.Pattern.sortedText(cutoff)
		if sorts {
			s.expired = predicate.AtMost(column, row.AppendBytes(nil, []byte(s.cutoffText)))
		}
	} else {
		s.expired = predicate.AtMost(column, row.AppendWord(nil, uint64(s.cutoffNumber())))
	}
	if options.Level == Row {
		return s, nil
	}
	return s, s.findYoung(ctx)
}

func (s *Selector) isText() bool { return s.column.Last().Kind == schema.String }

// cutoffNumber is the cutoff in the unit of a column that is no text.
func (s *Selector) cutoffNumber() int64 {
	const day = 24 * time.Hour
	switch kind := s.column.Last().Kind; {
	case kind == schema.Date:
		return s.cutoff.Truncate(day).Unix() / int64(day/time.Second)
	case kind != schema.Long:
		return s.cutoff.UnixMicro()
	case s.options.Seconds:
		return s.cutoff.Unix()
	}
	return s.cutoff.UnixMilli()
}

func (s *Selector) unitOf(file catalog.File) string {
	if s.options.Level == Partition {
		return s.head.PartitionKey(file)
	}
	return file.FilePath()
}

func (s *Selector) findYoung(ctx context.Context) error {
	manifests, err := s.head.Manifests(ctx, s.head.Current())
	if err != nil {
		return err
	}
	note := func(file catalog.File) error {
		if !file.IsData() || s.young[s.unitOf(file)] {
			return nil
		}
		hasNewer, err := s.mayHaveNewer(ctx, file)
		if hasNewer {
			s.young[s.unitOf(file)] = true
		}
		return err
	}
	for _, manifest := range manifests {
		if err := s.head.EachLiveFile(ctx, manifest, note); err != nil {
			return err
		}
	}
	return nil
}

var errNewer = errors.New("the file has a value after the cutoff")

// mayHaveNewer reports whether a file may store a value after the cutoff.
func (s *Selector) mayHaveNewer(ctx context.Context, file catalog.File) (bool, error) {
	if at, known := s.partitionTime(file); known {
		return at.After(s.cutoff), nil
	}
	hasBound := file.UpperBoundValues()[s.column.Last().ID] != nil
	switch {
	case s.predatesField(file):
		return false, nil
	case !s.trustsBounds(file):
		return s.readsNewer(ctx, file)
	case !s.expired.MayBeFalse(s.head.Metadata, file):
		return false, nil
	case hasBound, !s.expired.MayMatch(s.head.Metadata, file):
		return true, nil
	}
	return s.readsNewer(ctx, file)
}

// readsNewer reads a file up to its first value after the cutoff, and reports whether there is one.
func (s *Selector) readsNewer(ctx context.Context, file catalog.File) (bool, error) {
	root := s.head.Columns().Select(s.column)
	path := root.FindID(s.column.Last().ID)
	err := scan.File(ctx, s.head, file, root, func(r []byte) error {
		if at := row.Seek(root, r, path); at >= 0 && s.ageOf(r, at) == young {
			return errNewer
		}
		return nil
	})
	if errors.Is(err, errNewer) {
		return true, nil
	}
	return false, err
}

// predatesField reports whether lakemill wrote a file before the table had the field. It counts the values of each
// column that it writes, and an engine need not.
func (s *Selector) predatesField(file catalog.File) bool {
	counts := file.ValueCounts()
	_, counted := counts[s.column.Last().ID]
	return commit.WriteOf(file.FilePath()) != "" && len(counts) > 0 && !counted
}

// partitionTime is the time of every row of a file that is partitioned by the text itself.
func (s *Selector) partitionTime(file catalog.File) (at time.Time, known bool) {
	for _, field := range s.head.Spec(int(file.SpecID())).Fields {
		text, isText := file.Partition()[field.ID].(string)
		if isText && field.SourceID == s.column.Last().ID && field.Transform == "identity" {
			return s.options.Pattern.Parse([]byte(text))
		}
	}
	return time.Time{}, false
}

// trustsBounds reports whether expired may judge a file by its metadata. For text, both bounds must be of the pattern.
func (s *Selector) trustsBounds(file catalog.File) bool {
	if !s.isText() {
		return true
	}
	id := s.column.Last().ID
	return s.expired != nil && s.fitsPattern(file.LowerBoundValues()[id]) && s.fitsPattern(file.UpperBoundValues()[id])
}

// fitsPattern reports whether a bound is a time in the pattern, or the beginning of one.
func (s *Selector) fitsPattern(bound []byte) bool {
	// A manifest cuts a longer text to so many characters, and raises the last one of an upper bound.
	const cutAt = 16
	if len(bound) == cutAt && len(s.cutoffText) > cutAt {
		bound = slices.Concat(bound[:cutAt-1], []byte(s.cutoffText[cutAt-1:]))
	}
	_, fits := s.options.Pattern.Parse(bound)
	return fits
}

// boundedBySeconds reports whether a file's least or greatest value looks like seconds.
func (s *Selector) boundedBySeconds(file catalog.File) bool {
	id := s.column.Last().ID
	return slices.ContainsFunc([][]byte{file.LowerBoundValues()[id], file.UpperBoundValues()[id]}, func(bound []byte) bool {
		number, _ := row.Word(datafile.BoundValue(schema.Long, bound), 0)
		return s.looksLikeSeconds(int64(number))
	})
}

// looksLikeSeconds reports whether a number that should count milliseconds has ten digits. As seconds that is a time from
// 2001 to 2286, and as milliseconds one in early 1970. So a forgotten setting would otherwise empty the table.
func (s *Selector) looksLikeSeconds(number int64) bool {
	countsMilliseconds := s.column.Last().Kind == schema.Long && !s.options.Seconds
	return countsMilliseconds && 1e9 <= number && number < 1e10
}

// Judge implements removal.Selector.
func (s *Selector) Judge(file catalog.File) removal.Verdict {
	if s.young[s.unitOf(file)] || s.predatesField(file) {
		return removal.NoRow
	}
	at, known := s.partitionTime(file)
	switch {
	case known && at.After(s.cutoff):
		return removal.NoRow
	case known:
		return removal.EveryRow
	case !s.trustsBounds(file), s.boundedBySeconds(file):
		return removal.Unsure
	case !s.expired.MayMatch(s.head.Metadata, file):
		return removal.NoRow
	case s.expired.MustMatch(s.head.Metadata, file):
		return removal.EveryRow
	}
	return removal.Unsure
}

// Columns implements removal.Selector.
func (s *Selector) Columns() []schema.Path { return []schema.Path{s.column} }

// Picker implements removal.Selector.
func (s *Selector) Picker(root *schema.Field) func([]byte) (bool, error) {
	path := root.FindID(s.column.Last().ID)
	return func(r []byte) (bool, error) {
		at := row.Seek(root, r, path)
		if at < 0 {
			return false, nil
		}
		age := s.ageOf(r, at)
		s.SawMisfit = s.SawMisfit || age == misfitText
		s.SawSeconds = s.SawSeconds || age == misfitSeconds
		return age == old, nil
	}
}

// age is what a value of the field says about its row.
type age int

const (
	young age = iota
	old
	misfitText
	misfitSeconds
)

// ageOf judges the value at an offset of a row.
func (s *Selector) ageOf(r []byte, offset int) age {
	if s.isText() {
		text, _ := row.Bytes(r, offset)
		switch at, fits := s.options.Pattern.Parse(text); {
		case !fits:
			return misfitText
		case at.After(s.cutoff):
			return young
		}
		return old
	}
	word, _ := row.Word(r, offset)
	switch number := int64(word); {
	case s.looksLikeSeconds(number):
		return misfitSeconds
	case number > s.cutoffNumber():
		return young
	}
	return old
}
