package store_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys/awstest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

// pickyS3 is a store over HTTPS that makes any bucket, and refuses the requests that refuses picks.
func pickyS3(t *testing.T, refuses func(*http.Request) bool) {
	fake := gofakes3.New(s3mem.New(), gofakes3.WithAutoBucket(true)).Server()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refuses(r) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, "<Error><Code>InvalidRequest</Code><Message>not here</Message></Error>")
			return
		}
		fake.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	authority := filepath.Join(t.TempDir(), "authority.pem")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	awstest.Isolate(t, "AWS_ENDPOINT_URL="+server.URL, "AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret", "SSL_CERT_FILE="+authority)
}

func TestABucketUnderObjectLock(t *testing.T) {
	pickyS3(t, func(r *http.Request) bool { return r.Method == http.MethodPut && r.Header.Get("Content-Md5") == "" })
	storetest.Conform(t, open(t))
}

func TestADirectoryBucket(t *testing.T) {
	pickyS3(t, func(r *http.Request) bool {
		prefix := r.URL.Query().Get("prefix")
		return prefix != "" && !strings.HasSuffix(prefix, "/") || r.Header.Get("Content-Md5") != ""
	})
	s, err := store.Open(store.Options{Location: "s3://lake--use1-az4--x-s3/some/prefix"})
	require.NoError(t, err)
	storetest.Conform(t, s)
}

func TestOnlyS3TablesMayGiveATableAWholeBucket(t *testing.T) {
	pickyS3(t, func(r *http.Request) bool { return r.Method == http.MethodDelete || r.URL.Query().Has("list-type") })
	files := store.NewLocationResolver(storetest.Dir(t), awskeys.FromEnvironment(false), func(context.Context, string) error { return nil })
	require.ErrorContains(t, files.Mount("a/b/", "s3://lake", nil), "cannot write to the location")

	const location = "s3://0a1b2c3d-4e5f-6a7b-abcdefgh--table-s3"
	require.NoError(t, files.Mount("a/b/", location, nil))
	require.NoError(t, files.Put(t.Context(), "a/b/data/1.parquet", store.Bytes([]byte("rows"))))
	require.Equal(t, location+"/data/1.parquet", files.URL("a/b/data/1.parquet"))
	data, _, err := files.Get(t.Context(), "a/b/data/1.parquet")
	require.NoError(t, err)
	require.Equal(t, "rows", string(data))
	require.Empty(t, storetest.Keys(t, files, "a/b/"))
	require.NoError(t, files.Delete(t.Context(), "a/b/data/1.parquet"))
}

func TestAFailingSourceOfKeysIsNamed(t *testing.T) {
	config := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(config, []byte("[default]\ncredential_process = false now\n"), 0o600))
	awstest.Isolate(t, "AWS_CONFIG_FILE="+config)
	_, err := store.Open(store.Options{Location: "s3://lake"})
	require.ErrorIs(t, err, store.ErrBadLocation)
	require.Contains(t, fault.Describe(err), "credential_process: exit status 1; check the profile")
}
