//go:build interop

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"
)

// javaCatalog is catalogs/JavaCatalog.java: Iceberg's own handlers, which take only requests with a right signature.
type javaCatalog struct{ url string }

const signingRegion, signingService = "eu-west-1", "glue"

func startJavaCatalog(t *testing.T) javaCatalog {
	home := tool(t, "trino/opt/trino-server")
	port := freePort(t)
	cmd := exec.Command(tool(t, "trino/bin/java"), "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-Dsun.net.httpserver.nodelay=true", "-cp", home+"/plugin/iceberg/*:"+home+"/lib/jackson-annotations-2.15.3.jar",
		"catalogs/JavaCatalog.java", port, accessKey, secretKey, signingRegion, signingService)
	cmd.Env = environment()
	spawn(t, cmd).says("listening")
	return javaCatalog{"http://127.0.0.1:" + port}
}

// use gives a job a warehouse of its own in the catalog, and returns the URL of that warehouse's routes. Like the ARN
// of a table bucket, the name has characters that are escaped in each path, and escaped again for the signature.
func (c javaCatalog) use(j *job) (routes string) {
	if !strings.HasPrefix(j.warehouse, "s3:") {
		j.fakeS3()
	}
	j.useCatalog(forwardTo(j.t, c.url))
	warehouse := "s3://lake/theirs-" + rand.Text()
	j.env = append(j.env, "LAKEMILL_CATALOG_WAREHOUSE="+warehouse, "LAKEMILL_CATALOG_HEADER=X-Team: two  spaces",
		"LAKEMILL_CATALOG_SIGV4=true", "LAKEMILL_CATALOG_SIGV4_REGION="+signingRegion, "LAKEMILL_CATALOG_SIGV4_SERVICE="+signingService)
	return c.url + "/v1/" + url.QueryEscape(warehouse)
}

func signedGet(t *testing.T, address string) (answer object) {
	const hashOfNothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	request, err := http.NewRequest(http.MethodGet, address, nil)
	require.NoError(t, err)
	keys := aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: secretKey}
	require.NoError(t, v4.NewSigner().SignHTTP(t.Context(), keys, request, hashOfNothing, signingService, signingRegion, time.Now()))
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.NoError(t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

func TestInteropIcebergsJavaHandlers(t *testing.T) {
	java := startJavaCatalog(t)
	t.Run("wrong signatures", func(t *testing.T) { t.Parallel(); javaRefusesWrongSignatures(t, java) })
	t.Run("a table's life", func(t *testing.T) { t.Parallel(); javaKeepsATable(t, java) })
	crashSuite(t, func(j *job) { java.use(j) })
}

func javaRefusesWrongSignatures(t *testing.T, java javaCatalog) {
	j := newJob(t)
	java.use(j)
	start := []string{"up", "--warehouse", j.warehouse, "--http-port", "0"}
	j.fails(1, append(start, "--catalog-sigv4-region", "eu-west-2"), "403 wrong signature", "--catalog-sigv4-region is eu-west-2")
	j.env = append(j.env, "AWS_SECRET_ACCESS_KEY=hunter2")
	require.NotContains(t, j.fails(1, start, "403 wrong signature").stderr, "hunter2")
}

// Java gives a new table other field ids than lakemill has, and knows no partition statistics in this version.
func javaKeepsATable(t *testing.T, java javaCatalog) {
	j := newJob(t)
	table := java.use(j) + "/namespaces/a/tables/b"
	up := j.up("lakemill.partition-by=group", "hoodie.datasource.write.recordkey.field=id", "hoodie.table.type=MERGE_ON_READ",
		"lakemill.write.format=parquet", "lakemill.snapshot.max-count=8", "self-optimizing.enabled=false", "lakemill.commit.interval=1h")
	event := func(id int, n string) string {
		return fmt.Sprintf(`{"at":{"n":%s,"tags":["x"]},"id":%d,"group":%d}`, n, id, id%2)
	}

	j.commit("a.b", event(0, "0"), "not json")
	firstMetadata := table + "/files/" + url.QueryEscape(signedGet(t, table)["metadata-location"].(string))
	require.Equal(t, true, signedGet(t, firstMetadata)["exists"])
	j.commit("a.b", event(1, "1.5"))
	j.run("config", "set", "lakemill.partition-by=bucket(4,id)")
	for i := range 100 {
		j.commit("a.b", event(i%5, fmt.Sprint(i)))
	}
	j.run("optimize", "a.b", "--full")

	require.ElementsMatch(t, objects(t, event(0, "95"), event(1, "96"), event(2, "97"), event(3, "98"), event(4, "99")),
		read[object](j, "scan", "a.b", "--columns", "id,group,at"))
	eventually(t, "archiving", func() bool { return len(signedGet(t, table)["metadata"].(object)["snapshots"].([]any)) <= 8 })
	require.Len(t, ask[object](j, "rejects", "list", "a.b"), 1)
	require.Equal(t, false, signedGet(t, firstMetadata)["exists"], "the catalog deletes old metadata files")
	j.run("verify", "a.b")
	j.requireAnnounced("a.b")
	require.NotContains(t, up.stderr.String(), j.catalog.url+" answers")
	require.Contains(t, up.stderr.String(), "the catalog takes no partition statistics")
	require.Empty(t, j.awaitState("a.b", "ok").Upkeep)
}
