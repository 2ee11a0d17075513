package postgressource

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/lakemill/lakemill/services/postgres-source/choice"
	"github.com/lakemill/lakemill/services/postgres-source/database"
	"github.com/lakemill/lakemill/services/postgres-source/session"
)

// DefaultSlot is the slot's name if none is given.
const DefaultSlot = "lakemill"

// longestName is what PostgreSQL keeps of an identifier, in bytes.
const longestName = 63

// Options are the values of the service's flags.
type Options struct {
	// URL may have a password.
	URL                string
	Tables, Namespaces []string
	// Publication is the slot's name if it is "".
	Slot, Publication string
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// check returns the session's options that the flags give.
func (o Options) check() (checked session.Options, err error) {
	checked.Slot = cmp.Or(o.Slot, DefaultSlot)
	checked.Publication = cmp.Or(o.Publication, checked.Slot)
	if !slotName.MatchString(checked.Slot) {
		return checked, fmt.Errorf("--postgres-slot takes 1 to %d of a-z, 0-9 and _, not %q", longestName, checked.Slot)
	}
	if room := longestName - len(database.InsertsSuffix); len(checked.Publication) > room {
		return checked, fmt.Errorf("--postgres-publication takes a name of at most %d bytes, not %q", room, checked.Publication)
	}
	checked.Address, err = database.ParseAddress(o.URL)
	if err != nil {
		return checked, err
	}
	checked.Choice, err = choice.Parse(o.Tables, o.Namespaces)
	return checked, err
}
