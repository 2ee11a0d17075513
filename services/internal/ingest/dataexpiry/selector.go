package dataexpiry

import (
	"context"
	"errors"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/predicate"
	"github.com/lakemill/lakemill/services/internal/table/removal"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Selector is a removal.Selector for the expired rows of one version of a table. Only one goroutine may use it.
type Selector struct {
	// SawMisfit is set once a live row was seen whose text is not of the pattern.
	SawMisfit bool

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

// NewSelector reads the table's manifests, unless the level is Row. It reads data files only for text of which the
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
		young, err := s.mayHaveNewer(ctx, file)
		if young {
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
	if s.trustsBounds(file) {
		return s.expired.MayBeFalse(s.head.Metadata, file), nil
	}

	root := s.head.Columns().Select(s.column)
	path := root.FindID(s.column.Last().ID)
	err := scan.File(ctx, s.head, file, root, func(r []byte) error {
		text, present := textAt(root, r, path)
		if !present {
			return nil
		}
		if at, fits := s.options.Pattern.Parse(text); fits && at.After(s.cutoff) {
			return errNewer
		}
		return nil
	})
	if errors.Is(err, errNewer) {
		return true, nil
	}
	return false, err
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

// trustsBounds reports whether expired may judge a file by its metadata. For text, both bounds must look like the pattern.
func (s *Selector) trustsBounds(file catalog.File) bool {
	if !s.isText() {
		return true
	}
	id := s.column.Last().ID
	return s.expired != nil && resembles(file.LowerBoundValues()[id], s.cutoffText) && resembles(file.UpperBoundValues()[id], s.cutoffText)
}

// resembles reports whether a bound has its digits where an example has, and otherwise the same characters.
func resembles(bound []byte, example string) bool {
	// A manifest cuts a longer text to so many characters, and raises the last one of an upper bound.
	const cutAt = 16
	switch {
	case len(bound) == cutAt && len(example) > cutAt:
		bound = bound[:cutAt-1]
	case len(bound) != len(example):
		return false
	}
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	for i, c := range bound {
		bothDigits := isDigit(c) && isDigit(example[i])
		if c != example[i] && !bothDigits {
			return false
		}
	}
	return true
}

// Judge implements removal.Selector.
func (s *Selector) Judge(file catalog.File) removal.Verdict {
	if s.young[s.unitOf(file)] {
		return removal.NoRow
	}
	at, known := s.partitionTime(file)
	switch {
	case known && at.After(s.cutoff):
		return removal.NoRow
	case known:
		return removal.EveryRow
	case !s.trustsBounds(file):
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
	if !s.isText() {
		return s.expired.Matcher(root).Matches
	}
	path := root.FindID(s.column.Last().ID)
	return func(r []byte) (bool, error) {
		text, present := textAt(root, r, path)
		if !present {
			return false, nil
		}
		at, fits := s.options.Pattern.Parse(text)
		s.SawMisfit = s.SawMisfit || !fits
		return fits && !at.After(s.cutoff), nil
	}
}

func textAt(root *schema.Field, r []byte, path schema.Path) (text []byte, present bool) {
	at := row.Seek(root, r, path)
	if at < 0 {
		return nil, false
	}
	text, _ = row.Bytes(r, at)
	return text, true
}
