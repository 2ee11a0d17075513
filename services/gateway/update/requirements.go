package update

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// ErrUnmet is in the chain of the error for a requirement that does not hold. The client plans again.
var ErrUnmet = errors.New("the table has changed")

// Require checks a commit's requirements against a table.
func Require(head *catalog.Table, requirements []rest.Requirement) error {
	number := func(wanted *int) string {
		if wanted == nil {
			return ""
		}
		return strconv.Itoa(*wanted)
	}
	for _, r := range requirements {
		var what, wanted, found string
		switch r.Type {
		case rest.AssertCreate:
			if head.Exists() {
				return fmt.Errorf("%w: it exists already", ErrUnmet)
			}
			continue
		case rest.AssertUUID:
			what, wanted, found = "UUID", strings.ToLower(r.UUID), head.UUID
		case rest.AssertRef:
			what, wanted, found = fmt.Sprintf("ref %q", r.Ref), cmp.Or(string(r.SnapshotID), "null"), rest.RefText(head.Metadata, r.Ref)
		case rest.AssertLastColumnID:
			what, wanted, found = "last field id", number(r.LastColumnID), number(&head.LastColumnID)
		case rest.AssertSchemaID:
			what, wanted, found = "current schema", number(r.SchemaID), number(&head.CurrentSchemaID)
		case rest.AssertLastPartitionID:
			what, wanted, found = "last partition field id", number(r.LastPartitionID), number(&head.LastPartitionID)
		case rest.AssertSpecID:
			what, wanted, found = "default partition spec", number(r.SpecID), number(&head.DefaultSpecID)
		case rest.AssertSortOrderID:
			what, wanted, found = "default sort order", number(r.SortOrderID), number(&head.DefaultSortOrderID)
		default:
			return commit.Invalid("the requirement %q is not known", r.Type)
		}
		if wanted == "" {
			return commit.Invalid("%s has no value", r.Type)
		} else if wanted != found {
			return fmt.Errorf("%w: its %s is %s, not %s", ErrUnmet, what, found, wanted)
		}
	}
	return nil
}
