package database

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// InsertsSuffix ends the name of the publication of the tables that have no key. PostgreSQL refuses the application's
// own updates and deletes on such a table if a publication has them.
const InsertsSuffix = "_inserts"

// Publication is a row of pg_publication.
type Publication struct {
	Name string
	// IsOwn is set on one that lakemill has made for the slot. It alters no other.
	IsOwn bool
	// These say what it publishes.
	Inserts, Updates, Deletes, Truncates, Generated bool
	// ViaRoot is set if it publishes the changes of a partition as those of its partitioned table.
	ViaRoot bool
}

func ownComment(slot string) string { return "Made by lakemill for the slot " + slot }

// Publications returns the publication of a name and that of its inserts, in that order, as far as they exist.
func (c *Conn) Publications(ctx context.Context, name, slot string) ([]Publication, error) {
	const query = `
		SELECT pubname, coalesce(obj_description(oid, 'pg_publication') = $2, false), pubinsert, pubupdate, pubdelete, pubtruncate,
			coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false), pubviaroot
		FROM pg_publication p WHERE pubname = ANY ($1) ORDER BY length(pubname)`
	return rowsOf[Publication](ctx, c, query, []string{name, name + InsertsSuffix}, ownComment(slot))
}

// CreatePublications makes both publications, with no tables. They must be older than the slot that is read with them.
func (c *Conn) CreatePublications(ctx context.Context, server Server, name, slot string) error {
	options := "publish_via_partition_root = true"
	if server.Version >= generatedVersion {
		options += ", publish_generated_columns = stored"
	}
	changes := quote(name)
	inserts := quote(name + InsertsSuffix)
	statements := []string{
		fmt.Sprintf("CREATE PUBLICATION %s WITH (%s)", changes, options),
		fmt.Sprintf("CREATE PUBLICATION %s WITH (%s, publish = 'insert, truncate')", inserts, options),
		fmt.Sprintf("COMMENT ON PUBLICATION %s IS %s", changes, literal(ownComment(slot))),
		fmt.Sprintf("COMMENT ON PUBLICATION %s IS %s", inserts, literal(ownComment(slot))),
	}
	err := c.exec(ctx, "%s", strings.Join(statements, "; "))
	if HasCode(err, insufficientPrivilege) {
		hint := fmt.Sprintf("GRANT CREATE ON DATABASE %s TO %s; or make it yourself: CREATE PUBLICATION %s FOR TABLE … WITH (%s);",
			quote(c.address.Database()), c.address.role(), changes, options)
		return fault.Permanentf(hint, "there is no publication %s, and the role %s may not make one", name, c.address.role())
	}
	return err
}

// DropPublication removes a publication.
func (c *Conn) DropPublication(ctx context.Context, name string) error {
	statement := fmt.Sprintf("DROP PUBLICATION IF EXISTS %s;", quote(name))
	err := c.exec(ctx, "%s", statement)
	if HasCode(err, insufficientPrivilege) {
		return fault.New(fault.Permanent, err, "as a superuser: "+statement)
	}
	return err
}

// PublishStatement is how a table is added to a publication. Tables that inherit from it are not.
func PublishStatement(publication string, table Listed) string {
	return fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE ONLY %s;", quote(publication), table.quoted())
}

// Publish adds a table to a publication.
func (c *Conn) Publish(ctx context.Context, publication string, table Listed) error {
	statement := PublishStatement(publication, table)
	err := c.exec(ctx, "%s", statement)
	if HasCode(err, insufficientPrivilege) {
		return fault.Permanentf("as a superuser: "+statement, "the role %s does not own it, and so may not publish it", c.address.role())
	}
	if err != nil {
		return fmt.Errorf("cannot publish it yet: %w", err)
	}
	return nil
}

// Unpublish takes a table out of a publication.
func (c *Conn) Unpublish(ctx context.Context, publication string, table Listed) error {
	statement := fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE ONLY %s;", quote(publication), table.quoted())
	if err := c.exec(ctx, "%s", statement); err != nil {
		return fault.New(fault.Retryable, fmt.Errorf("cannot take %s out of the publication %s: %w", table.Name, publication, err), statement)
	}
	return nil
}
