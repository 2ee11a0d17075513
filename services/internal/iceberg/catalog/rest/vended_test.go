package rest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys/awstest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const vendedLocation = "s3://lake/a/b"

// watchedStore is an S3 store that notes the key and the region of the last request, and can disown a key.
type watchedStore struct {
	url            string
	last, disowned atomic.Value
}

var credentialScope = regexp.MustCompile(`Credential=([^/]*)/\d+/([^/]*)`)

// newWatchedStore also gives the process keys of its own, with the id "own".
func newWatchedStore(t *testing.T) *watchedStore {
	s := &watchedStore{}
	fake := gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true)).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization"))
		s.last.Store(strings.TrimSpace(scope[1] + " " + scope[2] + " " + r.Header.Get("X-Amz-Security-Token")))
		if s.disowned.Load() == scope[1] {
			text(http.StatusForbidden, "<Error><Code>InvalidAccessKeyId</Code></Error>")(w, r)
			return
		}
		fake.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	awstest.Isolate(t, "AWS_ENDPOINT_URL="+s.url, "AWS_ACCESS_KEY_ID=own", "AWS_SECRET_ACCESS_KEY=secret")
	return s
}

// write stores a file of the table, and returns the key, the region and the token that it was signed with.
func (s *watchedStore) write(t *testing.T, outside catalog.External) string {
	require.NoError(t, outside.Store().Put(t.Context(), "a/b/data/file", store.Bytes([]byte("rows"))))
	return s.last.Load().(string)
}

// vending answers a load that asks for keys with vend, and any other with the table alone.
func vending(vend http.HandlerFunc) routes {
	return routes{loadRoute: func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Iceberg-Access-Delegation") == "vended-credentials" {
			vend(w, r)
			return
		}
		show(tableAt(vendedLocation))(w, r)
	}}
}

// keyProperties are the members of a JSON object.
func keyProperties(id string) string {
	return fmt.Sprintf(`"s3.access-key-id":%q,"s3.secret-access-key":"secret"`, id)
}

func TestTheClosestVendedKeysAreUsedOnlyWhenAskedFor(t *testing.T) {
	own := newWatchedStore(t)
	standIn := vending(show(tableAt(vendedLocation), `"config":{`+keyProperties("table")+`}`))
	assert.Equal(t, "own us-east-1", own.write(t, standIn.open(t, catalog.Options{})))
	assert.Equal(t, "table us-east-1", own.write(t, standIn.open(t, catalog.Options{VendedCredentials: true})))

	theirs := own
	newWatchedStore(t)
	standIn = vending(show(tableAt(vendedLocation),
		`"config":{`+keyProperties("table")+`,"s3.session-token":"stale","s3.endpoint":"`+theirs.url+`"}`,
		`"storage-credentials":[
			{"prefix":"s3://lake/a/b/","config":{`+keyProperties("closest")+`}},
			{"prefix":"s3","config":{`+keyProperties("any")+`}},
			{"prefix":"s3://lake/a/b-other/","config":{`+keyProperties("other")+`}}]`))
	standIn[configRoute] = text(http.StatusOK, `{"defaults":{"client.region":"eu-west-1"}}`)
	assert.Equal(t, "closest eu-west-1", theirs.write(t, standIn.open(t, catalog.Options{VendedCredentials: true})))
}

func TestVendedKeysAreRenewedBeforeTheyExpireAndAfterARefusal(t *testing.T) {
	s := newWatchedStore(t)
	var issued atomic.Int32
	outside := vending(func(w http.ResponseWriter, r *http.Request) {
		n := issued.Add(1)
		life := time.Hour
		if n == 1 {
			life = 2 * time.Second
		}
		show(tableAt(vendedLocation), fmt.Sprintf(`"config":{%s,"s3.session-token":"token%d","s3.session-token-expires-at-ms":"%d"}`,
			keyProperties(fmt.Sprint("key", n)), n, time.Now().Add(life).UnixMilli()))(w, r)
	}).open(t, catalog.Options{VendedCredentials: true})

	load(t, outside)
	time.Sleep(1100 * time.Millisecond)
	assert.Equal(t, "key2 us-east-1 token2", s.write(t, outside), "half of the first keys' life is over")
	load(t, outside)
	assert.Equal(t, "key2 us-east-1 token2", s.write(t, outside), "a load asks for no keys")
	s.disowned.Store("key2")
	assert.Equal(t, "key3 us-east-1 token3", s.write(t, outside))
}

func TestACatalogThatVendsNoGoodKeysSaysSo(t *testing.T) {
	newWatchedStore(t)
	for says, vend := range map[string]http.HandlerFunc{
		"vends no S3 keys for a.b; turn on credential vending": show(tableAt(vendedLocation)),
		"none are available; have the catalog vend keys":       problem(http.StatusBadRequest, "IllegalArgumentException", "none are available"),
		"expired at 1970-01-01T00:00:01Z; check the clocks": show(tableAt(vendedLocation),
			`"config":{`+keyProperties("old")+`,"s3.session-token-expires-at-ms":"1000"}`),
	} {
		_, err := vending(vend).open(t, catalog.Options{VendedCredentials: true}).Load(t.Context(), committest.Name, nil)
		require.Error(t, err)
		assert.Contains(t, fault.Describe(err), says)
	}
}

func TestTheFilesOfADroppedTableCountAsGoneOnceItsKeysHaveEnded(t *testing.T) {
	s := newWatchedStore(t)
	var dropped atomic.Bool
	outside := routes{loadRoute: func(w http.ResponseWriter, r *http.Request) {
		if dropped.Load() {
			noTable(w, r)
			return
		}
		show(tableAt(vendedLocation), `"config":{`+keyProperties("table")+`}`)(w, r)
	}}.open(t, catalog.Options{VendedCredentials: true})
	s.write(t, outside)

	dropped.Store(true)
	s.disowned.Store("table")
	files, err := outside.Store().List(t.Context(), "a/b/data/")
	require.NoError(t, err, "a write to the dropped table could never be rolled back")
	assert.Empty(t, files)
	require.NoError(t, outside.Store().Delete(t.Context(), "a/b/data/file"))
	require.ErrorContains(t, outside.Store().Put(t.Context(), "a/b/data/next", store.Bytes(nil)), "no longer has")
}
