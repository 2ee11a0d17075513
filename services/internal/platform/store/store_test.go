package store_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/awskeys/awstest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

func useS3(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	awstest.Isolate(t, "AWS_ENDPOINT_URL="+server.URL, "AWS_ACCESS_KEY_ID=key", "AWS_SECRET_ACCESS_KEY=secret")
	return server.URL
}

func open(t *testing.T) store.Store {
	s, err := store.Open(store.Options{Location: "s3://lake/some/prefix"})
	require.NoError(t, err)
	return s
}

func TestDir(t *testing.T) { storetest.Conform(t, storetest.Dir(t)) }

func TestS3(t *testing.T) {
	useS3(t, gofakes3.New(s3mem.New()).Server())
	storetest.Conform(t, open(t))
}

func TestProfileGivesEndpointAndKeys(t *testing.T) {
	url := useS3(t, gofakes3.New(s3mem.New()).Server())
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte("[profile lake]\nendpoint_url = "+url+"\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "keys"), []byte("[lake]\naws_access_key_id=a\naws_secret_access_key=b\n"), 0o600))
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	_, err := store.Open(store.Options{Location: "s3://lake"})
	require.Contains(t, fault.Describe(err), "--s3-credentials=iam")

	t.Setenv("AWS_PROFILE", "lake")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", filepath.Join(dir, "keys"))
	require.NoError(t, store.Prepare(t.Context(), open(t)))

	require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte("[profile lake]\nendpoint_url = from-the-profile\n"), 0o600))
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	t.Setenv("AWS_ENDPOINT_URL", "")
	_, err = store.Open(store.Options{Location: "s3://lake"})
	require.ErrorContains(t, err, `"from-the-profile" is not an endpoint`)
}

func TestStoreThatIgnoresTheConditionIsRefused(t *testing.T) {
	fake := gofakes3.New(s3mem.New()).Server()
	useS3(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("If-None-Match")
		fake.ServeHTTP(w, r)
	}))
	require.ErrorContains(t, store.Prepare(t.Context(), open(t)), "in spite of a condition")
}

func TestCreateOnceSettlesLostReplies(t *testing.T) {
	lost := 1
	s := storetest.Faulty{Store: storetest.Dir(t), Around: func(op, _ string, do func() error) error {
		err := do()
		if (op == "create" || op == "get") && lost > 0 {
			lost--
			return errors.New("connection reset")
		}
		return err
	}}
	_, err := store.CreateOnce(t.Context(), s, "k", []byte("mine"))
	require.NoError(t, err)

	lost = 1
	_, err = store.CreateOnce(t.Context(), s, "k", []byte("theirs"))
	require.ErrorIs(t, err, store.ErrExists)

	lost = 100
	_, err = store.CreateOnce(t.Context(), s, "other", []byte("mine"))
	require.Equal(t, fault.Unknown, fault.ClassOf(err))
}
