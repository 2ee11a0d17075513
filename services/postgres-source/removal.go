package postgressource

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/postgres-source/database"
)

// Removal is what a source has left in PostgreSQL.
type Removal struct {
	// Database is its address, with no password.
	Database string `json:"database"`
	// Slot is "" if it is gone already.
	Slot      string `json:"slot,omitempty"`
	HeldBytes int64  `json:"heldBytes"`
	// Publications are those that lakemill has made.
	Publications []string `json:"publications"`

	conn *database.Conn
}

// Check reports what is wrong with the options.
func (o Options) Check() error {
	_, err := o.check()
	return err
}

// PlanRemoval finds the slot and its publications. It refuses a slot that is being read. The caller closes the result.
func PlanRemoval(ctx context.Context, options Options) (*Removal, error) {
	checked, err := options.check()
	if err != nil {
		return nil, err
	}
	conn, err := checked.Address.Connect(ctx)
	if err != nil {
		return nil, err
	}
	r := &Removal{Database: checked.Address.String(), Publications: []string{}, conn: conn}
	if err := r.find(ctx, checked.Slot, checked.Publication); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Removal) find(ctx context.Context, slotName, publication string) error {
	slot, err := r.conn.Slot(ctx, slotName)
	if err != nil {
		return err
	}
	if slot != nil {
		if err := r.conn.CheckOwn(slot); err != nil {
			return err
		}
		if slot.Reader != 0 {
			return fault.Permanentf("stop postgres-source and its spares, or restart `lakemill up` without --postgres",
				"the slot %s is being read, by PostgreSQL's process %d", slotName, slot.Reader)
		}
		r.Slot = slotName
		r.HeldBytes = slot.HeldBytes
	}

	publications, err := r.conn.Publications(ctx, publication, slotName)
	for _, p := range publications {
		if p.IsOwn {
			r.Publications = append(r.Publications, p.Name)
		}
	}
	return err
}

// Do removes them.
func (r *Removal) Do(ctx context.Context) error {
	if r.Slot != "" {
		if err := r.conn.DropSlot(ctx, r.Slot); err != nil {
			return err
		}
	}
	for _, name := range r.Publications {
		if err := r.conn.DropPublication(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the connection.
func (r *Removal) Close() { r.conn.Close() }
