package settings

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// Decoding is all of a decoder's options that the settings decide.
func (t *Table) Decoding() decode.Options {
	options := t.DecodeOptions()
	options.Transforms = transform.Options{Settings: t.Transforms, Routes: t.Routes, SourceColumns: t.SourceColumns, Headers: t.SourceHeaders}
	options.Bucket = t.Bucket
	options.Rows = t.rowOptions()
	if len(t.RecordKey) == 0 {
		options.OrderingOnceKeyed = t.Ordering
	}
	return options
}

func (t *Table) rowOptions() rowbuild.Options {
	options := rowbuild.Options{Pins: t.Pins, OnMismatch: t.OnMismatch, KeyIsID: len(t.DedupeBy) > 0}
	options.Named = slices.Concat(t.Maintenance.SortColumns, t.Transforms.Fields())
	for _, term := range t.PartitionBy {
		options.Fixed = append(options.Fixed, strings.ToLower(term.Column))
	}
	for _, name := range t.DedupeBy {
		options.Key = append(options.Key, name)
		options.Fixed = append(options.Fixed, strings.ToLower(name))
	}
	if len(t.RecordKey) == 0 {
		return options
	}

	options.Key = t.RecordKey
	options.Ordering = t.Ordering
	for _, name := range slices.Concat(t.RecordKey, t.Ordering) {
		options.Fixed = append(options.Fixed, strings.ToLower(name))
	}
	if t.KeyPerPartition {
		for _, term := range t.PartitionBy {
			options.Scope = append(options.Scope, term.Column)
		}
	}
	return options
}
