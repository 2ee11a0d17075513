//go:build interop

package postgressource

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/e2e/pgtest"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
)

func TestInteropTheApplicationCanStillUpdateATableWithNoKey(t *testing.T) {
	keyless := map[string]string{
		"bare":    "CREATE TABLE @ (id int)",
		"whole":   "CREATE TABLE @ (id int); ALTER TABLE @ REPLICA IDENTITY FULL",
		"nothing": "CREATE TABLE @ (id int PRIMARY KEY); ALTER TABLE @ REPLICA IDENTITY NOTHING",
		"late":    "CREATE TABLE @ (id int PRIMARY KEY DEFERRABLE)",
		"child":   "CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE @ () INHERITS (parent)",
		"parted": "CREATE TABLE @ (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE leaf PARTITION OF @ DEFAULT; " +
			"ALTER TABLE leaf REPLICA IDENTITY NOTHING",
	}
	r := newRig(t, createItems, "CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY)")
	for table, statements := range keyless {
		r.Exec(on(table, statements)...)
	}
	r.start()
	for table := range keyless {
		assert.True(t, r.awaitTable("public."+table, pgsource.Following, "only its inserts").InsertsOnly, table)
		r.Exec(on(table, "INSERT INTO @ VALUES (1); UPDATE @ SET id = id; DELETE FROM @ WHERE id = 2")...)
		r.requireMirrored(table)
	}
	r.requireRows("public.parent", "SELECT * FROM ONLY parent")

	r.Exec("ALTER TABLE items DROP CONSTRAINT items_pkey")
	r.requireMirrored("items")
	r.Exec("UPDATE items SET name = name")

	r.Exec("ALTER TABLE bare ADD PRIMARY KEY (id)", "UPDATE bare SET id = 2")
	r.requireMirrored("bare")
	r.runHint(r.awaitTable("public.scratch", pgsource.LeftOut, "unlogged").Warnings[0].Hint)
	r.requireMirrored("scratch")
}

func TestInteropEachMissingRightNamesItsStatement(t *testing.T) {
	r := newRig(t, createItems, `CREATE ROLE "LakeReader" LOGIN PASSWORD 'secret'`, "ALTER TABLE items ENABLE ROW LEVEL SECURITY",
		`ALTER ROLE "LakeReader" SET DateStyle = German`, "ALTER TABLE items ADD day date DEFAULT '2026-02-03'")
	r.options.URL = r.URLOf("LakeReader", "secret", pgtest.Database)
	r.start()
	r.runHint(r.awaitProblem("may not read the log").Hint)
	grant, _, _ := strings.Cut(r.awaitProblem("may not make one").Hint, " or ")
	r.runHint(grant)
	for _, text := range []string{"does not own it", "may not read it", "row security"} {
		r.runHint(r.awaitTable("public.items", pgsource.LeftOut, text).Warnings[0].Hint)
	}
	r.requireMirrored("items")
}

func TestInteropAnAdministratorsPublicationIsUsedAsItIs(t *testing.T) {
	r := newRig(t, createItems, "ALTER TABLE items ADD secret text DEFAULT 'hidden'", "CREATE TABLE other (id int PRIMARY KEY)",
		`CREATE PUBLICATION "It's mine" FOR TABLE items (id, name) WHERE (id > 1)`,
		"SELECT pg_create_logical_replication_slot('given', 'pgoutput')")
	r.options.Slot = "given"
	r.options.Publication = "It's mine"
	r.start()
	const published = "SELECT id, name FROM items WHERE id > 1"
	r.requireRows("public.items", published)
	r.Exec("UPDATE items SET id = 3 WHERE id = 1", "UPDATE items SET id = 0 WHERE id = 2", "ALTER TABLE items ADD more int")
	r.requireRows("public.items", published)
	assert.Len(t, r.report().Tables, 1)

	r.stop()
	r.Exec("SELECT pg_sleep(0.2)")
	removal, err := PlanRemoval(t.Context(), r.options)
	require.NoError(t, err)
	defer removal.Close()
	require.NoError(t, removal.Do(t.Context()))
	assert.Empty(t, pgtest.Column[string](r.Server, "SELECT slot_name::text FROM pg_replication_slots"))
	assert.Equal(t, []string{"items"}, pgtest.Column[string](r.Server, "SELECT tablename::text FROM pg_publication_tables"))
}

func TestInteropNamesStayText(t *testing.T) {
	const odd = `"Sales'; --"."Order ""%s"" Items"`
	r := newRig(t, `CREATE SCHEMA "Sales'; --"`, "CREATE TABLE "+odd+` ("a""; --%d" int PRIMARY KEY)`, "INSERT INTO "+odd+" VALUES (1)",
		createItems, `CREATE TABLE "Items" (id int PRIMARY KEY)`)
	r.start()
	r.requireRows("sales___--.order___s__items", "SELECT * FROM "+odd)
	r.requireMirrored("items")
	r.awaitTable("public.Items", pgsource.LeftOut, "which is that of public.items")
}

func TestInteropALoadGivesWayToAMigration(t *testing.T) {
	// The row filter makes the copy slow.
	r := newRig(t, "CREATE TABLE slow AS SELECT generate_series(1, 100000) id; ALTER TABLE slow ADD PRIMARY KEY (id)",
		"CREATE PUBLICATION lakemill FOR TABLE slow WHERE (md5(repeat(md5(int4send(id)), 100000)) <> '')")
	r.start()
	require.Eventually(t, func() bool {
		return pgtest.Value[bool](r.Server, "SELECT count(*) > 0 FROM pg_stat_progress_copy")
	}, longWait, shortWait)
	r.Exec("SET lock_timeout = '20s'", "TRUNCATE slow")
	r.awaitTable("public.slow", pgsource.Waiting, "gave way")
	r.requireMirrored("slow")
}

func TestInteropColumnsGetTheirTypes(t *testing.T) {
	types := map[string]string{
		"smallint": "int", "bigint": "long", "real": "float", "numeric": "string", "numeric(10,2)": "decimal(10,2)",
		"numeric(39,0)": "string", "numeric(3,-2)": "decimal(5,0)", "numeric(2,4)": "decimal(4,4)", "cents": "decimal(8,2)",
		"cents[]": "array decimal(8,2)", "numeric(5,1)[]": "array decimal(5,1)", "box[]": "string", "int2vector": "string",
		"tstzrange": "range timestamptz", "numrange": "range string", "int4multirange": "string", "daterange[]": "array string",
		"timetz": "string", "time": "time", "uuid": "uuid", "bytea": "binary", "jsonb": "string", "items": "string",
	}
	r := newRig(t, createItems, "CREATE DOMAIN money_like AS numeric(8,2); CREATE DOMAIN cents AS money_like", "CREATE TABLE typed ()")
	for declared := range types {
		r.Exec(`ALTER TABLE typed ADD "` + strings.ReplaceAll(declared, ",", ";") + `" ` + declared)
	}
	r.start()
	r.requireMirrored("typed")
	found := map[string]string{}
	for _, column := range r.writer.state("public.typed").Shape.Columns {
		found[strings.ReplaceAll(column.Name, ";", ",")] = strings.TrimSpace(string(column.Form) + " " + column.Type)
	}
	assert.Equal(t, types, found)
}

func TestInteropTheApplicationCanStillUpdateATableWithAVirtualColumn(t *testing.T) {
	r := newRig(t, createItems, "ALTER TABLE items REPLICA IDENTITY FULL")
	if pgtest.Value[int](r.Server, "SELECT current_setting('server_version_num')::int") < 180000 {
		t.Skip("PostgreSQL has virtual columns from version 18")
	}
	r.Exec("ALTER TABLE items ADD twice int GENERATED ALWAYS AS (2 * id) VIRTUAL")
	r.start()
	r.flush("public.items")
	r.Exec("UPDATE items SET name = 'new'")

	r.Exec("ALTER TABLE items REPLICA IDENTITY DEFAULT")
	r.requireRows("public.items", "SELECT id, name FROM items")
}

func TestInteropAPublicationOfAllTablesMissesNothingThatWasUnlogged(t *testing.T) {
	r := newRig(t, createItems, "CREATE PUBLICATION lakemill FOR ALL TABLES")
	r.start()
	r.requireMirrored("items")
	r.Exec("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)", "UPDATE items SET name = 'new'")
	r.requireMirrored("later")
	r.requireMirrored("items")
	assert.Len(t, r.writer.taken("public.items", segment.Copy), 1)

	r.Exec("ALTER TABLE items SET UNLOGGED; INSERT INTO items VALUES (3, 'in no log'); ALTER TABLE items SET LOGGED")
	r.requireMirrored("items")
}

func TestInteropTextOfAnyEncodingArrives(t *testing.T) {
	// SQL_ASCII does not say what a byte means, so the writer gets it as it is, and rescues it.
	for encoding, text := range map[string]string{"LATIN1": "café", "SQL_ASCII": "caf\xe9"} {
		t.Run(encoding, func(t *testing.T) {
			r := newRig(t, "CREATE DATABASE old TEMPLATE template0 LOCALE 'C' ENCODING "+encoding)
			r.options.URL = r.URLOf(pgtest.User, pgtest.Password, "old")
			conn, err := pgx.Connect(t.Context(), r.options.URL+"&client_encoding=UTF8")
			require.NoError(t, err)
			defer conn.Close(t.Context())

			_, err = conn.Exec(t.Context(), `CREATE TABLE words (word text); INSERT INTO words VALUES (E'caf\xe9')`)
			require.NoError(t, err)
			r.start()
			r.flush("public.words")
			_, err = conn.Exec(t.Context(), "INSERT INTO words SELECT * FROM words")
			require.NoError(t, err)
			r.flush("public.words")
			assert.Equal(t, []string{"word", text, text}, r.writer.text("public.words"))
		})
	}
}

func TestInteropAByteWithNoCharacterNamesTheWayPastIt(t *testing.T) {
	r := newRig(t, "CREATE DATABASE old TEMPLATE template0 LOCALE 'C' ENCODING WIN1252")
	r.options.URL = r.URLOf(pgtest.User, pgtest.Password, "old")
	conn, err := pgx.Connect(t.Context(), r.options.URL+"&client_encoding=UTF8")
	require.NoError(t, err)
	defer conn.Close(t.Context())
	exec := func(statement string) error {
		_, err := conn.Exec(t.Context(), statement)
		return err
	}
	require.NoError(t, exec("CREATE TABLE words (word text)"))
	r.start()
	r.flush("public.words")

	require.NoError(t, exec(`INSERT INTO words VALUES (E'\x81')`))
	_, hint, _ := strings.Cut(r.awaitProblem("0x81").Hint, ": ")
	require.NoError(t, exec("UPDATE words SET word = 'mended'"))
	for _, statement := range strings.SplitAfter(hint, ";")[:2] {
		// The slot is in use for a moment at each try of the source's.
		require.Eventually(t, func() bool { return exec(statement) == nil }, longWait, shortWait, statement)
	}
	r.flush("public.words")
	assert.Equal(t, []string{"word", "mended"}, r.writer.text("public.words"))
}
