package relocation

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/manifestfile"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// deleteFile is a position delete file that is relocated. Its size is 0 if the warehouse lacks it.
type deleteFile struct {
	size int64
	// first and last are the least and the greatest of the paths in it.
	first, last string
}

// describeDeletes relocates the position delete file of a manifest's entry, and gives the entry its size and its bounds.
func (r *renaming) describeDeletes(ctx context.Context, file manifestfile.Record) error {
	url, _ := file["file_path"].(string)
	format, _ := file["file_format"].(string)
	deletes, err := r.relocateDeletes(ctx, url, datafile.Format(strings.ToLower(format)))
	if err != nil {
		return err
	}
	lower, hasLower := pathBound(file["lower_bounds"])
	upper, hasUpper := pathBound(file["upper_bounds"])
	if deletes.size == 0 {
		deletes.first = r.newURL(lower.text())
		deletes.last = r.newURL(upper.text())
	}
	resized := deletes.size != 0 && file["file_size_in_bytes"] != deletes.size
	outOfBounds := hasLower && lower.text() > deletes.first || hasUpper && upper.text() < deletes.last
	if !r.changed && !resized && !outOfBounds {
		return nil
	}

	r.changed = true
	if hasLower {
		lower["value"] = []byte(deletes.first)
	}
	if hasUpper {
		upper["value"] = []byte(deletes.last)
	}
	if deletes.size != 0 {
		file["file_size_in_bytes"] = deletes.size
		// These are optional, and were of the file as it was laid out before.
		file["split_offsets"] = nil
		file["column_sizes"] = nil
	}
	return nil
}

// bound is one column's element of a manifest's lower_bounds or upper_bounds.
type bound map[string]any

func (b bound) text() string {
	value, _ := b["value"].([]byte)
	return string(value)
}

// pathBound finds the bound of a position delete file's paths.
func pathBound(bounds any) (bound, bool) {
	optional, _ := bounds.(map[string]any)
	elements, _ := optional["array"].([]any)
	for _, element := range elements {
		if pair, _ := element.(map[string]any); pair["key"] == int32(datafile.DeletePathID) {
			return pair, true
		}
	}
	return nil, false
}

func (t *table) relocateDeletes(ctx context.Context, url string, format datafile.Format) (deleteFile, error) {
	if known, done := t.deletes[url]; done {
		return known, nil
	}
	key, data, err := t.read(ctx, url)
	if data == nil || err != nil {
		return deleteFile{}, err
	}
	positions, changed, err := t.readDeletes(format, data)
	if err != nil {
		return deleteFile{}, damaged(url, err)
	}

	paths := slices.Sorted(maps.Keys(positions))
	if changed {
		data, err = encodeDeletes(format, paths, positions)
		if err != nil {
			return deleteFile{}, err
		}
		if err := t.write(ctx, key, data); err != nil {
			return deleteFile{}, err
		}
	}
	done := deleteFile{size: int64(len(data))}
	if len(paths) > 0 {
		done.first = paths[0]
		done.last = paths[len(paths)-1]
	}
	t.deletes[url] = done
	return done, nil
}

// readDeletes returns the deleted positions by the new URL of their data file, and whether any URL has changed.
func (t *table) readDeletes(format datafile.Format, data []byte) (positions map[string][]int64, changed bool, err error) {
	positions = map[string][]int64{}
	r := renaming{table: t}
	var stored, renamed string
	err = datafile.ReadDeletes(format, store.Bytes(data), func(path []byte, position int64) {
		if string(path) != stored {
			stored = string(path)
			renamed = stored
			r.rename(&renamed)
		}
		positions[renamed] = append(positions[renamed], position)
	})
	return positions, r.changed, err
}

// encodeDeletes writes the rows in the order that Iceberg asks for: by path, and then by position.
func encodeDeletes(format datafile.Format, paths []string, positions map[string][]int64) ([]byte, error) {
	var out bytes.Buffer
	writer, err := datafile.NewWriter(format, &out, datafile.PositionSchema())
	if err != nil {
		return nil, err
	}
	var row []byte
	for _, path := range paths {
		slices.Sort(positions[path])
		for _, position := range positions[path] {
			row = datafile.AppendDelete(row[:0], []byte(path), position)
			if err := writer.Write(row); err != nil {
				return nil, err
			}
		}
	}
	_, err = writer.Close()
	return out.Bytes(), err
}
