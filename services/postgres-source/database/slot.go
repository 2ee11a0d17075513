package database

import (
	"context"
	"fmt"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

const plugin = "pgoutput"

// Slot is a replication slot.
type Slot struct {
	Name, Database, Plugin string
	// Reader is the process that reads it, or 0.
	Reader int32
	// IsLost is set once PostgreSQL has removed log that the slot needs.
	IsLost bool
	// Confirmed is the point up to which its reader needs the log no more.
	Confirmed pgmirror.LSN
	// Flushed is how far the whole log goes, and HeldBytes how much of that is kept for the slot.
	Flushed   pgmirror.LSN
	HeldBytes int64
}

// Slot returns nil if the server has no slot of the name.
func (c *Conn) Slot(ctx context.Context, name string) (*Slot, error) {
	const query = `
		SELECT slot_name, coalesce(database, ''), coalesce(plugin, ''), coalesce(active_pid, 0), coalesce(wal_status = 'lost', false),
			coalesce(confirmed_flush_lsn - '0/0', 0)::bigint, (pg_current_wal_flush_lsn() - '0/0')::bigint,
			greatest(pg_current_wal_flush_lsn() - restart_lsn, 0)::bigint
		FROM pg_replication_slots WHERE slot_name = $1`
	slots, err := rowsOf[Slot](ctx, c, query, name)
	if err != nil || len(slots) == 0 {
		return nil, err
	}
	return &slots[0], nil
}

// CheckOwn refuses a slot that cannot be lakemill's for this database.
func (c *Conn) CheckOwn(slot *Slot) error {
	const hint = "give --postgres-slot another name"
	switch {
	case slot.Plugin != plugin:
		return fault.Permanentf(hint, "the slot %s is not one of logical replication with %s", slot.Name, plugin)
	case slot.Database != c.address.Database():
		return fault.Permanentf(hint, "the slot %s belongs to the database %q", slot.Name, slot.Database)
	}
	return nil
}

// CreateSlotStatement is how a user makes a slot.
func CreateSlotStatement(name string) string {
	return fmt.Sprintf("SELECT pg_create_logical_replication_slot(%s, %s);", literal(name), literal(plugin))
}

// DropSlotStatement is how a user removes a slot.
func DropSlotStatement(name string) string {
	return fmt.Sprintf("SELECT pg_drop_replication_slot(%s);", literal(name))
}

// CreateSlot makes a slot. PostgreSQL first waits for the transactions that are writing.
func (a Address) CreateSlot(ctx context.Context, name string) error {
	conn, err := a.ConnectForReplication(ctx)
	if err != nil {
		return err
	}
	defer closeSoon(conn)
	_, err = createSlot(ctx, conn, name, pglogrepl.CreateReplicationSlotOptions{SnapshotAction: "NOEXPORT_SNAPSHOT"})
	return err
}

func createSlot(
	ctx context.Context, conn *pgconn.PgConn, name string, options pglogrepl.CreateReplicationSlotOptions,
) (pglogrepl.CreateReplicationSlotResult, error) {
	options.Mode = pglogrepl.LogicalReplication
	slot, err := pglogrepl.CreateReplicationSlot(ctx, conn, quote(name), plugin, options)
	if HasCode(err, limitExceeded) {
		hint := "drop a slot that nobody reads, or ALTER SYSTEM SET max_replication_slots = 20; and restart PostgreSQL"
		return slot, fault.Permanentf(hint, "PostgreSQL has no replication slot free, and lakemill needs one, and a second for each load")
	}
	return slot, err
}

// DropSlot removes a slot that nobody reads.
func (c *Conn) DropSlot(ctx context.Context, name string) error {
	err := c.exec(ctx, "%s", DropSlotStatement(name))
	if HasCode(err, insufficientPrivilege) {
		return fault.New(fault.Permanent, err, "as a superuser: "+DropSlotStatement(name))
	}
	return err
}

// ExplainReading adds the hint to an error of reading a slot.
func ExplainReading(err error, slot string) error {
	switch {
	case HasCode(err, ObjectInUse):
		hint := fmt.Sprintf("stop the other reader, give --postgres-slot another name, or "+
			"SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = %s;", literal(slot))
		return fault.New(fault.Retryable, err, hint)
	case HasCode(err, undefinedObject):
		hint := "a slot must be made after its publication: " + DropSlotStatement(slot) + " " + CreateSlotStatement(slot)
		return fault.New(fault.Permanent, err, hint)
	case HasCode(err, untranslatable):
		hint := "mend the rows with that byte, and then pass over the log that has it: " + DropSlotStatement(slot) + " " +
			CreateSlotStatement(slot) + " Every table is then loaded again"
		return fault.New(fault.Permanent, err, hint)
	}
	return fmt.Errorf("cannot read PostgreSQL's log: %w", err)
}
