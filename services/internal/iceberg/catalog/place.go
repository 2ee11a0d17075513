package catalog

import (
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// CheckPlace returns an error if the table's warehouse was copied or moved, and its metadata still names the old place.
// lakemill finds the files all the same, by Key. Other readers do not.
func (t *Table) CheckPlace() error {
	if !t.Exists() || t.Outside {
		return nil
	}
	here := t.files.URL(strings.TrimSuffix(Folder(t.Name), "/"))
	if t.Location == here {
		return nil
	}
	hint := fmt.Sprintf("stop the services, and run `lakemill relocate --warehouse %s`", strings.TrimPrefix(t.files.URL(""), "file://"))
	return fault.Permanentf(hint, "%s lies at %s, but its metadata names %s, where other readers will look for its files",
		t.Name, here, t.Location)
}
