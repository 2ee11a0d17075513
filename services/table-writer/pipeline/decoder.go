package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// newDecoder makes the decoder that a table's settings ask for. It starts from the planner's columns.
func newDecoder(
	name events.Table, s *settings.Table, table *planner, canWiden func(fieldID int) (bool, error),
) (*decode.Decoder, error) {
	if err := checkKey(name, s, table); err != nil {
		return nil, err
	}
	options := s.DecodeOptions()
	options.Routes = s.Routes
	options.SourceColumns = s.SourceColumns
	options.Rows = rowOptions(s)
	options.Rows.CanWiden = canWiden
	hasFields := func(spec partition.Spec) bool { return len(spec.Fields) > 0 }
	options.Rows.Partitioned = len(s.PartitionBy) > 0 || slices.ContainsFunc(table.specs, hasFields)
	decoder, err := decode.New(table.columns, table.lastColumnID, options)
	if err != nil {
		return nil, err
	}
	reservePartitionNames(decoder, table)
	return decoder, nil
}

func rowOptions(s *settings.Table) rowbuild.Options {
	options := rowbuild.Options{Pins: s.Pins, OnMismatch: s.OnMismatch}
	for _, term := range s.PartitionBy {
		options.Fixed = append(options.Fixed, strings.ToLower(term.Column))
	}
	if !keyed(s) {
		return options
	}

	options.Key = s.RecordKey
	options.Ordering = s.Ordering
	for _, name := range slices.Concat(s.RecordKey, s.Ordering) {
		options.Fixed = append(options.Fixed, strings.ToLower(name))
	}
	if s.KeyPerPartition {
		for _, term := range s.PartitionBy {
			options.Scope = append(options.Scope, term.Column)
		}
	}
	return options
}

// checkKey returns an error if the table needs a key and has none, or if its rows are keyed by other columns than the
// settings name.
func checkKey(name events.Table, s *settings.Table, table *planner) error {
	if !keyed(s) {
		if !s.Debezium() {
			return nil
		}
		hint := fmt.Sprintf("set table.%s.hoodie.datasource.write.recordkey.field to the primary key's columns", name)
		return fault.Permanentf(hint, "%s reads Debezium's events, which do not say what its key is", name)
	}

	sameColumn := func(fieldID int, column string) bool {
		path := table.columns.Find(column)
		return path != nil && path.Last().ID == fieldID
	}
	storedKey := table.state.Key
	if storedKey != nil && table.opened.MayHaveRows() && !slices.EqualFunc(storedKey, s.RecordKey, sameColumn) {
		return fault.Permanentf("set hoodie.datasource.write.recordkey.field to their names, which `lakemill describe` shows",
			"the rows of %s are keyed by other columns than %s; one may have been renamed", name, strings.Join(s.RecordKey, ", "))
	}
	return nil
}

// reservePartitionNames keeps a new column from taking a partition field's name, which Iceberg forbids.
func reservePartitionNames(decoder *decode.Decoder, table *planner) {
	for _, spec := range table.specs {
		for _, field := range spec.Fields {
			decoder.Reserve(field.Name)
		}
	}
}
