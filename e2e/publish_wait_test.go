package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPublishThatWaitsFailsOnTheTablesRejects(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up(recordKey + "missing")
	publish := []string{"publish", "a.b", j.file("events.jsonl", numbered(0, 99)...), "--wait"}
	r := j.fails(1, publish, "published 99 events; the table rejected 99 events", "lakemill rejects list a.b")
	require.NotContains(t, r.stdout, "committed")

	// The count is also right if no writer runs when the command begins.
	up.stop()
	late := spawn(t, j.command("publish", "a.b", j.file("late.jsonl", numbered(0, 2)...), "--wait"))
	late.says("waiting: no table-writer answers")
	j.up(recordKey + "missing")
	require.Equal(t, 1, late.wait())
	require.Contains(t, late.stdout.String(), "the table rejected 2 events")
}

func TestPublishThatWaitsFailsOnTheRejectsOfATableThatItRoutesTo(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(`table.a.in.lakemill.route-by="a." + event.to`, "table.a.keyed."+recordKey+"id")
	bad := j.file("bad.jsonl", `{"to":"keyed"}`, `{"to":"keyed"}`, `{"to":"plain"}`)
	r := j.fails(1, []string{"publish", "a.in", bad, "--wait"}, "a.keyed, which it routes to, rejected 2 events")
	require.NotContains(t, r.stdout, "committed")

	good := j.file("good.jsonl", `{"to":"keyed","id":1}`)
	require.Contains(t, j.run("publish", "a.in", good, "--wait"), "committed 1 event")
}
