package commit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// A table's columns and partitions can come from lakemill or from an engine. Two properties tell which,
// because what a user has declared is not lakemill's to change.
const (
	// inferredProperty has the field ids that lakemill gave out, as ranges such as "1-12,15-20".
	inferredProperty = "lakemill.inferred"
	// chosenProperty has the id of the partition spec that the settings asked for.
	chosenProperty = "lakemill.chosen-spec"
)

// idRange is a run of field ids, with both ends included.
type idRange struct{ first, last int }

// Declared returns a test for the fields that an engine made.
func Declared(m *catalog.Metadata) func(id int) bool {
	ranges := inferred(m)
	lastID := m.LastColumnID
	return func(id int) bool {
		return id <= lastID && !slices.ContainsFunc(ranges, func(r idRange) bool { return r.first <= id && id <= r.last })
	}
}

// inferred returns the field ids that lakemill gave out.
func inferred(m *catalog.Metadata) (ranges []idRange) {
	for text := range strings.SplitSeq(m.Properties[inferredProperty], ",") {
		var r idRange
		if _, err := fmt.Sscanf(text, "%d-%d", &r.first, &r.last); err == nil {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// inferThrough raises the table's last field id, and records the new ids as given out by lakemill.
func inferThrough(m *catalog.Metadata, last int) {
	if last <= m.LastColumnID {
		return
	}
	ranges := inferred(m)
	if n := len(ranges); n > 0 && ranges[n-1].last == m.LastColumnID {
		ranges[n-1].last = last
	} else {
		ranges = append(ranges, idRange{first: m.LastColumnID + 1, last: last})
	}
	m.LastColumnID = last

	var texts []string
	for _, r := range ranges {
		texts = append(texts, fmt.Sprintf("%d-%d", r.first, r.last))
	}
	m.Properties[inferredProperty] = strings.Join(texts, ",")
}

// applySchema makes the change's columns the current schema, unless that has them all.
func applySchema(head *catalog.Table, next *catalog.Metadata, c *Change) {
	current := next.SchemaByID(next.CurrentSchemaID)
	if current != nil && current.Root.Covers(c.Columns) && (!c.DropsColumns || current.Root.Equal(c.Columns)) {
		return
	}
	stored := schema.Stored{Root: c.Columns.Clone()}
	for path := range stored.Root.All() {
		path.Last().Was = 0
	}
	if current != nil {
		// The columns of a change that drops some are all optional, and Iceberg's identifier fields cannot be.
		if !c.DropsColumns {
			stored.IdentifierIDs = current.IdentifierIDs
		}
		schema.UpdateMapping(next.Properties, current.Root, stored.Root)
	}
	setSchema(head, next, stored)
	inferThrough(next, c.LastColumnID)
}

// setSchema gives a schema an id, and makes it the current one.
func setSchema(head *catalog.Table, next *catalog.Metadata, stored schema.Stored) {
	for _, known := range next.Schemas {
		// A REST catalog gives a schema that it knows its old id, and the snapshot must name that one.
		if head.Outside && known.Root.Equal(stored.Root) && slices.Equal(known.IdentifierIDs, stored.IdentifierIDs) {
			next.CurrentSchemaID = known.ID
			return
		}
		stored.ID = max(stored.ID, known.ID+1)
	}
	next.Schemas = append(next.Schemas, catalog.NewSchema(stored))
	next.CurrentSchemaID = stored.ID
}

// keepsSpec reports whether the default spec stays when the settings name no partitions. It does unless
// it came from settings that are gone.
func keepsSpec(m *catalog.Metadata) bool {
	return len(m.Specs) > 0 && m.Properties[chosenProperty] != strconv.Itoa(m.DefaultSpecID)
}

// SpecFor returns the spec for new files: that of the terms from the settings, or with none the one
// that the table declares. columns and known may be ahead of the metadata.
func SpecFor(m *catalog.Metadata, terms []partition.Term, columns *schema.Field, known []partition.Spec) (partition.Spec, error) {
	if len(terms) == 0 && keepsSpec(m) {
		return m.Spec(m.DefaultSpecID), nil
	}
	return partition.Bind(terms, columns, known)
}

// applySpec adds the partition specs of the change's files, and for a Batch sets the default spec.
func applySpec(next *catalog.Metadata, c *Change) {
	if !next.HasSpec(c.Spec.ID) {
		next.Specs = append(next.Specs, c.Spec)
	}
	if k := c.Keyed; k != nil && k.Global != nil && !next.HasSpec(k.Global.ID) {
		next.Specs = append(next.Specs, *k.Global)
	}
	for _, field := range c.Spec.Fields {
		next.LastPartitionID = max(next.LastPartitionID, field.ID)
	}
	if !rulesOf[c.Kind].shapesTable {
		return
	}

	next.DefaultSpecID = c.Spec.ID
	if c.SpecChosen {
		next.Properties[chosenProperty] = strconv.Itoa(c.Spec.ID)
	} else {
		delete(next.Properties, chosenProperty)
	}
}

// checkDefaultSpec keeps a batch from undoing a partition spec that an engine has declared meanwhile.
func checkDefaultSpec(head *catalog.Table, _ State, c *Change) error {
	if !c.SpecChosen && keepsSpec(head.Metadata) && c.Spec.ID != head.DefaultSpecID {
		return stale("it has another partition spec now")
	}
	return nil
}

// checkSpecIDs refuses a change whose spec, or one of whose partition fields, has an id that another has taken meanwhile.
func checkSpecIDs(head *catalog.Table, _ State, c *Change) error {
	for _, other := range head.Specs {
		if other.ID == c.Spec.ID && !slices.Equal(other.Fields, c.Spec.Fields) {
			return stale("the partition spec %d means something else now", c.Spec.ID)
		}
		for _, field := range c.Spec.Fields {
			clashes := func(f partition.Field) bool {
				return f.ID == field.ID && (f.SourceID != field.SourceID || f.Transform != field.Transform)
			}
			if slices.ContainsFunc(other.Fields, clashes) {
				return stale("the partition field %d means something else now", field.ID)
			}
		}
	}
	return nil
}
