package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheGatewayRefusesARollbackBehindAChangeOfType(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a := j.upWithAPI(optimistic, "self-optimizing.enabled=false")
	route := "POST " + tableRoute("a.b")
	j.commit("a.b", `{"id":1,"price":10}`, `{"id":2,"price":20}`)
	beforeWidening := j.describe("a.b").SnapshotID
	j.commit("a.b", `{"id":3,"price":0.5}`)
	beforeRetype := j.describe("a.b").SnapshotID
	a.refuses(400, route, updates(moveRef("main", "branch", beforeWidening)), "price", "a.b")

	a.ok(route, updates(moveRef("audit", "branch", beforeRetype)))
	j.fails(1, []string{"retype", "a.b", "price", "string"}, "price", `branch "audit"`)
	a.ok(route, updates(moveRef("audit", "tag", beforeRetype)))
	j.run("retype", "a.b", "price", "string")
	for _, snapshot := range []string{beforeWidening, beforeRetype} {
		a.refuses(400, route, updates(moveRef("main", "branch", snapshot)), "price")
	}
	j.run("optimize", "a.b", "--full")
	want := objects(t, `{"id":1,"price":"10"}`, `{"id":2,"price":"20"}`, `{"id":3,"price":"0.5"}`)
	requireRows(t, want, read[object](j, "scan", "a.b"), false)
	require.Len(t, read[object](j, "scan", "a.b", "--snapshot", beforeWidening), 2)
}

func TestAWideningPassesTheCheckOfAnotherLakemillsGateway(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useSecondLakemill()
	j.up()
	j.commit("a.b", `{"id":1,"price":10}`)
	before := j.describe("a.b").SnapshotID
	j.commit("a.b", `{"id":2,"price":0.5}`)
	j.commit("a.b", `{"id":3,"price":1.5}`)
	api{t: t, url: j.catalog.url}.refuses(400, "POST "+tableRoute("a.b"), updates(moveRef("main", "branch", before)), "price")
	want := objects(t, `{"id":1,"price":10}`, `{"id":2,"price":0.5}`, `{"id":3,"price":1.5}`)
	requireRows(t, want, read[object](j, "scan", "a.b"), false)
}
