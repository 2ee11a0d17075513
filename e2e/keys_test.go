//go:build interop

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	s3 "github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// keysFor returns temporary keys with the manual's least policy, for a folder of the bucket "lake".
func (m *minio) keysFor(folder string) credentials.Value {
	manual, err := os.ReadFile("../docs/deployment.md")
	assert.NoError(m.t, err)
	_, policy, _ := strings.Cut(string(manual), "```json")
	policy, _, _ = strings.Cut(policy, "```")
	assert.Contains(m.t, policy, "lake/warehouse/")

	source := credentials.STSAssumeRole{STSEndpoint: m.url(), Options: credentials.STSAssumeRoleOptions{
		AccessKey: accessKey, SecretKey: secretKey, Location: "us-east-1",
		Policy: strings.Replace(policy, "lake/warehouse/", "lake/"+folder+"/", 1),
	}}
	keys, err := source.RetrieveWithCredContext(&credentials.CredContext{Client: http.DefaultClient})
	assert.NoError(m.t, err)
	return keys
}

// limitToWarehouse leaves the job only keys with the least policy.
func (j *job) limitToWarehouse(m *minio) {
	keys := m.keysFor("warehouse")
	j.env = append(j.env,
		"AWS_ACCESS_KEY_ID="+keys.AccessKeyID, "AWS_SECRET_ACCESS_KEY="+keys.SecretAccessKey, "AWS_SESSION_TOKEN="+keys.SessionToken)
}

func TestInteropTheLeastPolicyIsEnough(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	m := newMinIO(t)
	j.useS3(m.url())
	root, err := s3.New(m.address, &s3.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1"})
	require.NoError(t, err)
	require.NoError(t, root.MakeBucket(t.Context(), "lake", s3.MakeBucketOptions{}))
	j.limitToWarehouse(m)
	j.fails(1, []string{"up", "--warehouse", "s3://lake/elsewhere", "--http-port", "0"}, "Access Denied")

	j.up("snapshot.keep.duration=0", "lakemill.clean.grace=0", "self-optimizing.enabled=false", "lakemill.write.format=avro")
	j.commit("a.b", numbered(0, 3)...)
	j.commit("a.b", numbered(3, 6)...)
	j.run("optimize", "a.b", "--full")
	eventually(t, "cleaning", func() bool {
		files := 0
		for range root.ListObjectsIter(t.Context(), "lake", s3.ListObjectsOptions{Prefix: "warehouse/a/b/data/"}) {
			files++
		}
		return files == 1
	})
	j.requireIDs("a.b", 6)
}

func TestInteropVendedCredentials(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	m := newMinIO(t)
	j.useS3(m.url())
	j.useSecondLakemill()
	j.limitToWarehouse(m)

	// MinIO's keys last at least 15 minutes, so the gate at the vended endpoint ends them sooner.
	var ends sync.Map
	var issued atomic.Int32
	store := j.newGate(forwardTo(t, m.url()))
	store.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if end, vended := ends.Load(r.Header.Get("X-Amz-Security-Token")); !vended || time.Now().After(end.(time.Time)) {
			refuse(w, http.StatusBadRequest, "ExpiredToken")
			return
		}
		pass(w)
	})
	j.catalog.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if r.Header.Get("X-Iceberg-Access-Delegation") != "vended-credentials" {
			pass(w)
			return
		}
		r.Header.Del("Accept-Encoding")
		loaded := httptest.NewRecorder()
		pass(loaded)
		keys := m.keysFor("theirs/a/b")
		end := time.Now().Add(3 * time.Second)
		ends.Store(keys.SessionToken, end)
		issued.Add(1)
		var answer map[string]json.RawMessage
		assert.NoError(t, json.Unmarshal(loaded.Body.Bytes(), &answer))
		assert.NoError(t, json.NewEncoder(w).Encode(object{
			"metadata-location": answer["metadata-location"], "metadata": answer["metadata"],
			"storage-credentials": []object{{"prefix": "s3://lake/theirs/a/b", "config": object{
				"s3.endpoint": store.url, "s3.access-key-id": keys.AccessKeyID, "s3.secret-access-key": keys.SecretAccessKey,
				"s3.session-token": keys.SessionToken, "s3.session-token-expires-at-ms": fmt.Sprint(end.UnixMilli()),
			}}},
		}))
	})

	j.env = append(j.env, "LAKEMILL_CATALOG_VENDED_CREDENTIALS=true")
	up := j.up(busySettings("lakemill.commit.interval=100ms")...)
	p := j.publishSteadily("a.b", 1)
	eventually(t, "the first keys to have expired", func() bool { return issued.Load() >= 4 })
	sent := p.end()
	j.flush("a.b")
	j.requireIDs("a.b", sent)
	require.Empty(t, announced[events.Failure](j, events.KindFailure, "a.b"))
	ends.Range(func(token, _ any) bool { return assert.NotContains(t, up.stderr.String(), token) })
	j.fails(1, []string{"scan", "a.b", "--warehouse", j.warehouse, "--catalog-vended-credentials=false"}, "Access Denied")
}
