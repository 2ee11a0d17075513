package database

import (
	"github.com/lakemill/lakemill/services/postgres-source/layout"
)

// The queries of the catalog, each with its row. None but that of a row filter locks a table of the user's.

// listQuery takes the names of the publications.
const listQuery = `
	SELECT c.oid, n.nspname, c.relname, ARRAY (
		SELECT p.pubname::text FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid
		WHERE r.prrelid = c.oid AND p.pubname = ANY ($1))
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
		AND n.nspname NOT IN ('pg_catalog', 'information_schema')
	ORDER BY c.oid`

type listRow struct {
	OID          uint32
	Schema, Name string
	ListedIn     []string
}

// tableQuery and the two that follow it take the tables' OIDs. A deferrable key is none, since two rows can have it for a while.
const tableQuery = `
	SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relpersistence = 'p', c.relreplident::text, c.relfilenode, c.relnatts::int,
		greatest(c.reltuples, 0)::bigint, c.relpages::bigint * current_setting('block_size')::bigint,
		ARRAY (SELECT k::int FROM unnest(i.indkey) WITH ORDINALITY u (k, place) WHERE place <= i.indnkeyatts ORDER BY place),
		coalesce((SELECT min(oid) FROM pg_constraint WHERE conrelid = c.oid AND conindid = i.indexrelid AND contype IN ('p', 'u')), 0),
		has_schema_privilege(n.oid, 'USAGE') IS TRUE, row_security_active(c.oid) IS TRUE
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
		AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
	WHERE c.oid = ANY ($1) ORDER BY c.oid`

type tableRow struct {
	OID                     uint32
	Schema, Name            string
	IsPartitioned, IsLogged bool
	Identity                string
	File                    uint32
	LastNumber              int
	Rows, Bytes             int64
	Key                     []int
	KeyConstraint           uint32
	MayUseSchema, HasPolicy bool
}

const columnQuery = `
	SELECT attrelid, attnum::int, attname, atttypid, atttypmod, xmin::text::bigint, attgenerated::text,
		array_to_string(attmissingval, ''), has_column_privilege(attrelid, attnum, 'SELECT') IS TRUE
	FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum`

type columnRow struct {
	Table     uint32
	Number    int
	Name      string
	Type      uint32
	Modifier  int32
	Version   uint32
	Generated string
	Default   *string
	MayRead   bool
}

// partitionQuery tells a partition that was made as one from one that was attached: ATTACH updates the row of each of
// its columns in pg_attribute, and no statement updates that of ctid. Only the leaves have the defaults of added columns.
const partitionQuery = `
	WITH RECURSIVE tree (root, oid, attached, is_born) AS (
		SELECT oid, oid, '', true FROM pg_class WHERE oid = ANY ($1) AND relkind = 'p'
		UNION ALL
		SELECT root, inhrelid, attached || ' ' || i.xmin::text, is_born AND EXISTS (
			SELECT FROM pg_attribute a JOIN pg_attribute ctid ON ctid.attrelid = a.attrelid AND ctid.attnum = -1
			WHERE a.attrelid = inhrelid AND a.attnum > 0 AND NOT a.attisdropped AND a.xmin = ctid.xmin AND a.cmin = ctid.cmin)
		FROM tree JOIN pg_inherits i ON inhparent = tree.oid AND NOT inhdetachpending)
	SELECT root, c.oid, c.relfilenode, attached, is_born AND c.relfilenode = c.oid, c.relkind = 'r' AND c.relpersistence = 'p',
		c.relreplident::text, greatest(c.reltuples, 0)::bigint, c.relpages::bigint * current_setting('block_size')::bigint,
		(SELECT jsonb_object_agg(attname, array_to_string(attmissingval, '')) FROM pg_attribute WHERE attrelid = c.oid AND atthasmissing)
	FROM tree JOIN pg_class c USING (oid) WHERE c.relkind <> 'p'`

type partitionRow struct {
	Table, OID, File    uint32
	Attached            string
	CameEmpty, IsLogged bool
	Identity            string
	Rows, Bytes         int64
	Defaults            map[string]string
}

// membershipQuery takes the tables' OIDs and the names of the publications. A table's first row is the one that counts.
const membershipQuery = `
	SELECT c.oid, p.pubname, concat_ws('/', p.oid, p.xmin, r.oid, s.oid), r.oid IS NOT NULL, ARRAY (SELECT unnest(r.prattrs)::int),
		CASE WHEN s.oid IS NULL THEN coalesce(pg_get_expr(r.prqual, r.prrelid), '') ELSE '' END
	FROM pg_class c CROSS JOIN pg_publication p
	LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
	LEFT JOIN pg_publication_namespace s ON s.pnpubid = p.oid AND s.pnnspid = c.relnamespace
	WHERE c.oid = ANY ($1) AND p.pubname = ANY ($2) AND (p.puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL)
	ORDER BY length(p.pubname)`

type membershipRow struct {
	Table             uint32
	Publication, Mark string
	// IsByName is false if the publication has the table only as one of its schema, or of all.
	IsByName bool
	// Columns are all if there are none.
	Columns []int
	Filter  string
}

// typeQuery takes the OIDs of types. An array of boxes is parted by semicolons, and so stays text.
const typeQuery = `
	SELECT t.oid,
		CASE WHEN typtype = 'd' THEN 'domain' WHEN typtype = 'r' THEN 'range'
			WHEN typoutput = 'array_out'::regproc AND typdelim = ',' THEN 'array' ELSE '' END,
		CASE WHEN typtype = 'd' THEN ARRAY[typbasetype] WHEN typoutput = 'array_out'::regproc THEN ARRAY[typelem]
			WHEN typtype = 'c' THEN ARRAY (SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped)
			ELSE ARRAY (SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) END,
		typtypmod,
		ARRAY (SELECT oid || ':' || enumlabel FROM pg_enum WHERE enumtypid = t.oid
			UNION ALL
			SELECT attrelid || ':' || string_agg(attnum::text, ' ' ORDER BY attnum) FROM pg_attribute
			WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped GROUP BY attrelid)
	FROM pg_type t WHERE t.oid = ANY ($1)`

type typeRow = layout.Type
