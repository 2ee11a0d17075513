package e2e

// The model test's mirror of PostgreSQL. A stand-in for postgres-source writes its segments by hand, and loses and repeats some.

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"
)

const productPostgres = "pg.orders"

// postgresModel is a table of PostgreSQL, with what the stand-in has sent of it.
type postgresModel struct {
	// columns always begin with id, which is the key, and part, since the run's settings may partition by those.
	columns []segmentColumn
	// rows has each row's values by their columns' numbers, by its id.
	rows       map[int64]map[int]string
	lastNumber int
	load, lsn  int
	// unconfirmed are the segments that the mirror is not known to have, in order.
	unconfirmed [][]byte
	// rowsAt has the rows that the mirror must have in each state that it can be in.
	rowsAt map[string][]string
}

type segmentColumn struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	Type   string `json:"type"`
}

func (p *postgresModel) shape() object {
	return object{"columns": slices.Clone(p.columns), "key": []int{1}}
}

func (p *postgresModel) position() object { return object{"lsn": fmt.Sprintf("0/%X", p.lsn)} }

// line returns a row as COPY prints it.
func (p *postgresModel) line(row map[int]string) string {
	var values []string
	for _, column := range p.columns {
		value, isSet := row[column.Number]
		if !isSet {
			value = `\N`
		}
		values = append(values, value)
	}
	return strings.Join(values, "\t") + "\n"
}

func postgresStateName(load int, lsn any, columns []segmentColumn) string {
	return fmt.Sprint(load, lsn, columns)
}

// noteState records the rows that go with the state after the last segment.
func (p *postgresModel) noteState() {
	rows := []string{}
	for _, row := range p.rows {
		rows = append(rows, p.line(row))
	}
	p.rowsAt[postgresStateName(p.load, p.position()["lsn"], p.columns)] = rows
}

// changePostgres checks the mirror against the earlier changes, and leaves the new ones waiting for the next step.
func (r *productRun) changePostgres() {
	r.beginPostgres()
	r.requirePostgres()
	r.changePostgresOften()
}

func (r *productRun) changePostgresOften() {
	for range r.between(2, 5) {
		switch r.oneOf("commit", "commit", "commit", "alter", "reload") {
		case "commit":
			r.commitInPostgres()
		case "alter":
			r.alterInPostgres()
		case "reload":
			r.reloadPostgres()
		}
	}
}

// killWhileLoading kills lakemill in a commit that stages a part of a copy, or that ends it.
func (r *productRun) killWhileLoading() {
	r.beginPostgres()
	r.requirePostgres()
	table := newProductTable(productPostgres)
	r.killAt(productWrite{table, r.oneOf(metadataWrite, metadataWrite, "/data/", "staged.json")}, func(seen func() bool) bool {
		r.reloadPostgres()
		r.changePostgresOften()
		return r.askUntil(table, seen)
	})
	r.requirePostgres()
}

func (r *productRun) beginPostgres() {
	if r.postgres.rows != nil {
		return
	}
	r.postgres = postgresModel{
		columns: []segmentColumn{{1, "id", "long"}, {2, "part", "string"}, {3, "c3", "int"}}, lastNumber: 3,
		rows: map[int64]map[int]string{}, rowsAt: map[string][]string{postgresStateName(0, nil, nil): {}},
	}
	const own = "table." + productPostgres + ".lakemill.source.postgres."
	r.setAll(own+"table=shop.public.orders", own+"key=id")
	for range r.between(0, 6) {
		r.newPostgresRow()
	}
	r.reloadPostgres()
}

func (r *productRun) newPostgresRow() map[int]string {
	r.lastID++
	row := map[int]string{1: fmt.Sprint(r.lastID), 2: r.oneOf("a", "b", "c")}
	for _, column := range r.postgres.columns[2:] {
		if !r.oneIn(4) {
			row[column.Number] = fmt.Sprint(r.IntN(100))
		}
	}
	r.postgres.rows[r.lastID] = row
	return row
}

// reloadPostgres sends a copy in several segments. Sometimes one that is given up comes first.
func (r *productRun) reloadPostgres() {
	p := &r.postgres
	p.lsn += 10
	copyHead := func(index int) object {
		return object{"kind": "copy", "load": p.load, "shape": p.shape(), "to": p.position(), "index": index}
	}
	if r.oneIn(3) {
		p.load++
		r.sendSegment(copyHead(0), p.line(map[int]string{1: "-1", 2: "given up"}))
	}
	if last := &p.columns[len(p.columns)-1]; last.Number > 2 && r.oneIn(2) {
		last.Type = r.oneOf("int", "long", "string")
	}
	p.load++
	r.note("PostgreSQL's table is copied, as load %d with %v", p.load, p.columns)
	pieces := make([]string, r.between(1, 3))
	for _, id := range slices.Sorted(maps.Keys(p.rows)) {
		pieces[r.IntN(len(pieces))] += p.line(p.rows[id])
	}
	p.noteState()
	for index, lines := range pieces {
		head := copyHead(index)
		head["last"] = index == len(pieces)-1
		r.sendSegment(head, lines)
	}
}

func (r *productRun) commitInPostgres() {
	p := &r.postgres
	from := p.position()
	lines := fmt.Sprintf("@%d\t0\n", p.lsn+5)
	for range r.between(1, 6) {
		lines += r.changePostgresRow()
	}
	p.lsn += 10
	r.note("PostgreSQL commits %q", lines)
	p.noteState()
	r.sendSegment(object{"kind": "changes", "load": p.load, "shape": p.shape(), "from": from, "to": p.position()}, lines)
}

// changePostgresRow returns the lines of one change.
func (r *productRun) changePostgresRow() string {
	p := &r.postgres
	if r.oneIn(20) {
		clear(p.rows)
		return "T\n"
	}
	if len(p.rows) == 0 || r.oneIn(3) {
		return "I" + p.line(r.newPostgresRow())
	}
	id := slices.Sorted(maps.Keys(p.rows))[r.IntN(len(p.rows))]
	old := p.rows[id]
	oldKey := p.line(map[int]string{1: old[1]})
	delete(p.rows, id)
	if r.oneIn(4) {
		return "D" + oldKey
	}

	row := r.newPostgresRow()
	keyLine := "K" + oldKey
	if !r.oneIn(3) {
		delete(p.rows, r.lastID)
		p.rows[id] = row
		row[1] = old[1]
		keyLine = ""
	}
	sent := maps.Clone(row)
	for _, column := range p.columns[1:] {
		if value, isSet := old[column.Number]; isSet && r.oneIn(3) {
			row[column.Number] = value
			sent[column.Number] = `\U`
		}
	}
	return keyLine + "U" + p.line(sent)
}

func (r *productRun) alterInPostgres() {
	p := &r.postgres
	head := object{"kind": "alter", "load": p.load, "before": p.shape(), "from": p.position(), "to": p.position()}
	p.lastNumber++
	last := &p.columns[len(p.columns)-1]
	switch kind := r.oneOf("add", "add", "rename", "drop", "widen"); {
	case kind == "add" || last.Number == 2:
		p.columns = append(p.columns, segmentColumn{p.lastNumber, fmt.Sprint("c", p.lastNumber), "int"})
		if r.oneIn(2) {
			head["defaults"] = map[int]string{p.lastNumber: "7"}
			for _, row := range p.rows {
				row[p.lastNumber] = "7"
			}
		}
	case kind == "drop":
		p.columns = p.columns[:len(p.columns)-1]
	case kind == "widen" && last.Type == "int":
		last.Type = "long"
	default:
		last.Name = fmt.Sprint("c", p.lastNumber)
	}
	p.lsn++
	head["to"] = p.position()
	head["shape"] = p.shape()
	r.note("PostgreSQL's table is altered to %v, with the defaults %v", p.columns, head["defaults"])
	p.noteState()
	r.sendSegment(head, "")
}

// sendSegment may lose the segment, or send it twice. A commit may come just after it.
func (r *productRun) sendSegment(head object, lines string) {
	text, err := json.Marshal(head)
	require.NoError(r.t, err)
	block := s2.Encode(nil, slices.Concat(text, []byte("\n"+lines)))
	r.postgres.unconfirmed = append(r.postgres.unconfirmed, block)
	times := []int{0, 1, 1, 1, 1, 1, 1, 2}[r.IntN(8)]
	if times != 1 {
		r.note("its segment is sent %d times", times)
	}
	for range times {
		r.publishSegment(block, r.between(1, 2))
	}
	if r.oneIn(2) {
		r.askForCommit(newProductTable(productPostgres))
		time.Sleep(10 * time.Millisecond)
	}
}

// publishSegment takes a part that the bus refuses for one more that is lost.
func (r *productRun) publishSegment(block []byte, parts int) {
	id := rand.Text()
	for i := range parts {
		header := nats.Header{"Lakemill-Segment": {fmt.Sprint(id, " ", i+1, " ", parts)}}
		body := block[len(block)*i/parts : len(block)*(i+1)/parts]
		_, _ = r.js.PublishMsg(r.ctx(), &nats.Msg{Subject: "lakemill.ingest." + productPostgres + ".postgres", Header: header, Data: body})
	}
}

// requirePostgres checks the mirror in whatever state it is. It then sends again what may be missing, and checks its last state.
func (r *productRun) requirePostgres() {
	p := &r.postgres
	if p.rows == nil {
		return
	}
	r.requirePostgresState()

	reply, err := json.Marshal(object{"through": "0/1", "sent": object{"load": p.load, "position": p.position()}})
	require.NoError(r.t, err)
	answering, err := r.conn.Subscribe("lakemill.request.postgres.sync", func(m *nats.Msg) { _ = m.Respond(reply) })
	require.NoError(r.t, err)
	defer func() { _ = answering.Unsubscribe() }()
	eventually(r.t, "a flush of the mirror of PostgreSQL", func() bool {
		for _, block := range p.unconfirmed {
			r.publishSegment(block, 1)
		}
		ctx, cancel := context.WithTimeout(r.ctx(), 5*time.Second)
		defer cancel()
		err := r.client.Flush(ctx, productPostgres)
		if err != nil {
			r.note("the flush of the mirror of PostgreSQL fails: %v", err)
		}
		return err == nil
	})
	p.unconfirmed = nil
	require.Equal(r.t, postgresStateName(p.load, p.position()["lsn"], p.columns), r.requirePostgresState())
	r.outcome("the mirror equalled its table in PostgreSQL")
}

// requirePostgresState requires that an outside reader finds the rows that go with the mirror's state, and names that.
func (r *productRun) requirePostgresState() string {
	stored := r.readTable(newProductTable(productPostgres))
	if stored == nil {
		return ""
	}
	var record struct {
		Content struct {
			Postgres struct {
				Load     int
				Position object
				Shape    struct{ Columns []segmentColumn }
			}
		}
	}
	require.NoError(r.t, json.Unmarshal([]byte(stored.Properties["lakemill.state"]), &record))
	state := record.Content.Postgres
	name := postgresStateName(state.Load, state.Position["lsn"], state.Shape.Columns)
	require.Contains(r.t, r.postgres.rowsAt, name, "the state of the mirror of PostgreSQL")

	r.checkMirrorFollowers(productPostgres, stored)

	shaped := postgresModel{columns: state.Shape.Columns}
	rows := []string{}
	for _, named := range stored.namedRows() {
		row := map[int]string{}
		for _, column := range shaped.columns {
			if value := named[column.Name]; value != nil {
				row[column.Number] = fmt.Sprint(value)
			}
			delete(named, column.Name)
		}
		require.Empty(r.t, slices.DeleteFunc(slices.Collect(maps.Values(named)), func(value any) bool { return value == nil }),
			"values in columns that PostgreSQL's table lacks")
		rows = append(rows, shaped.line(row))
	}
	require.ElementsMatch(r.t, r.postgres.rowsAt[name], rows, "the rows of the mirror of PostgreSQL at %s", name)
	return name
}
