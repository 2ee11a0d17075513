package pipeline

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// newDecoder makes a table's decoder, which starts from the planner's columns.
func newDecoder(name events.Table, options decode.Options, table *planner) (*decode.Decoder, error) {
	s := table.settings
	if err := checkKey(name, s, table); err != nil {
		return nil, err
	}
	// Events that use the new name would all be rejected, and so never reach the check before a commit.
	if err := checkNotRenamed(name, table.opened, s.DedupeBy); err != nil {
		return nil, err
	}
	options.Rows.Numbers = table.state.Numbers
	options.Rows.FromEngine = commit.Declared(table.opened)
	options.FieldNames = table.state.FieldNames
	hasFields := func(spec partition.Spec) bool { return len(spec.Fields) > 0 }
	options.Rows.Partitioned = len(s.PartitionBy) > 0 || slices.ContainsFunc(table.specs, hasFields)
	if err := followDatabase(&options.Rows, table); err != nil {
		return nil, err
	}
	decoder, err := decode.New(table.columns, table.lastColumnID, options)
	if err != nil {
		return nil, err
	}
	reservePartitionNames(decoder, table)
	return decoder, nil
}

// checkKey returns an error if the table needs a key and has none, or if its rows are keyed by other columns than the
// settings name.
func checkKey(name events.Table, s *settings.Table, table *planner) error {
	if !keyed(s) {
		// A table that routes its events needs no key of its own.
		if !s.Debezium() || s.Transforms.RouteBy != nil {
			return nil
		}
		hint := "only you know the primary key; put its columns in place of COLUMNS: " + advice.Set(name, recordKeySetting+"=COLUMNS")
		return fault.Permanentf(hint, "%s reads Debezium's events, which do not say what its key is", name)
	}

	sameColumn := func(fieldID int, column string) bool {
		path := table.columns.Find(column)
		return path != nil && path.Last().ID == fieldID
	}
	storedKey := table.state.Key
	if storedKey != nil && table.opened.MayHaveRows() && !slices.EqualFunc(storedKey, s.RecordKey, sameColumn) {
		return fault.Permanentf(storedKeyHint(name, table.columns, storedKey),
			"the rows of %s are keyed by other columns than %s; one may have been renamed", name, strings.Join(s.RecordKey, ", "))
	}
	return nil
}

const recordKeySetting = "hoodie.datasource.write.recordkey.field"

// storedKeyHint leads the settings back to the columns that a table's rows are keyed by, which have these field ids.
func storedKeyHint(name events.Table, columns *schema.Field, key []int) string {
	var names []string
	for _, fieldID := range key {
		path := columns.FindID(fieldID)
		if path == nil {
			return "an engine has dropped a column of their key, which no setting mends; publish to a new table"
		}
		names = append(names, path.Name())
	}
	return "have the engine rename it back; or, if the events use the present names, key the table by those: " +
		advice.Set(name, recordKeySetting+"="+strings.Join(names, ","))
}

// reservePartitionNames keeps a new column from taking a partition field's name, which Iceberg forbids.
func reservePartitionNames(decoder *decode.Decoder, table *planner) {
	for _, spec := range table.specs {
		for _, field := range spec.Fields {
			decoder.Reserve(field.Name)
		}
	}
}
