package compaction

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// damagedRest is how long a damaged file is left alone before it is tried again.
const damagedRest = 10 * time.Minute

// damagedFiles are the files that could not be read, by path. Plans leave them out, so that the other files go on.
type damagedFiles map[string]damage

type damage struct {
	err error
	at  time.Time
}

// note records the file of a scan.DamageError, and reports whether the error is one.
func (d damagedFiles) note(err error) bool {
	found, ok := errors.AsType[*scan.DamageError](err)
	if ok {
		d[found.Path] = damage{err: found, at: time.Now()}
	}
	return ok
}

func (d damagedFiles) has(file catalog.File) bool {
	_, damaged := d[file.FilePath()]
	return damaged
}

// prune forgets the files that have had their rest, and those that are no longer live.
func (d damagedFiles) prune(live []catalog.File) {
	maps.DeleteFunc(d, func(path string, found damage) bool {
		isLive := slices.ContainsFunc(live, func(f catalog.File) bool { return f.FilePath() == path })
		return !isLive || time.Since(found.at) > damagedRest
	})
}

// err names one damaged file, the same each time, and counts the others. It is nil if there is none.
func (d damagedFiles) err() error {
	if len(d) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(d)))
	err := d[first].err
	if more := len(d) - 1; more > 0 {
		err = fmt.Errorf("%w (and %d more files; `lakemill verify` lists them)", err, more)
	}
	return fault.At("rewrite", err)
}
