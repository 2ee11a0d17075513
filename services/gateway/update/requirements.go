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
	for _, r := range requirements {
		if err := requireOne(head, r); err != nil {
			return err
		}
	}
	return nil
}

func requireOne(head *catalog.Table, r rest.Requirement) error {
	equal := func(what, wanted, found string) error {
		if wanted == "" {
			return commit.Invalid("%s has no value", r.Type)
		}
		if wanted != found {
			return fmt.Errorf("%w: its %s is %s, not %s", ErrUnmet, what, found, wanted)
		}
		return nil
	}
	equalID := func(what string, wanted *int, found int) error {
		if wanted == nil {
			return commit.Invalid("%s has no value", r.Type)
		}
		return equal(what, strconv.Itoa(*wanted), strconv.Itoa(found))
	}

	switch r.Type {
	case rest.AssertCreate:
		if head.Exists() {
			return fmt.Errorf("%w: it exists already", ErrUnmet)
		}
		return nil
	case rest.AssertUUID:
		return equal("UUID", strings.ToLower(r.UUID), head.UUID)
	case rest.AssertRef:
		return equal(fmt.Sprintf("ref %q", r.Ref), cmp.Or(string(r.SnapshotID), "null"), rest.RefText(head.Metadata, r.Ref))
	case rest.AssertLastColumnID:
		return equalID("last field id", r.LastColumnID, head.LastColumnID)
	case rest.AssertSchemaID:
		return equalID("current schema", r.SchemaID, head.CurrentSchemaID)
	case rest.AssertLastPartitionID:
		return equalID("last partition field id", r.LastPartitionID, head.LastPartitionID)
	case rest.AssertSpecID:
		return equalID("default partition spec", r.SpecID, head.DefaultSpecID)
	case rest.AssertSortOrderID:
		return equalID("default sort order", r.SortOrderID, head.DefaultSortOrderID)
	}
	return commit.Invalid("the requirement %q is not known", r.Type)
}
