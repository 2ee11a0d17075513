package schemaregistry

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func clientOf(t *testing.T, registry *srfake.Registry, credentials string) *Client {
	t.Cleanup(registry.Close)
	c, err := New(strings.Replace(registry.URL(), "://", "://"+credentials, 1))
	require.NoError(t, err)
	return c
}

func TestASchemaComesWithItsReferencesAndIsFetchedOnce(t *testing.T) {
	registry := srfake.New(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("ana:p/w"))))
	needs := func(name string) []sr.SchemaReference {
		return []sr.SchemaReference{{Name: name, Subject: name, Version: 1}}
	}
	registry.SeedSchema("c", 1, 1, sr.Schema{Type: Protobuf, Schema: "C"})
	registry.SeedSchema("b", 1, 2, sr.Schema{Type: Protobuf, Schema: "B", References: needs("c")})
	registry.SeedSchema("a", 1, 3, sr.Schema{Type: Protobuf, Schema: "A", References: needs("b")})
	c := clientOf(t, registry, "ana:p%2Fw@")

	for range 2 {
		schema, err := c.Schema(t.Context(), 3)
		require.NoError(t, err)
		require.Equal(t, &Schema{ID: 3, Type: Protobuf, Text: "A", References: []Reference{{"c", "C"}, {"b", "B"}}}, schema)
		registry.Close()
	}
}

func TestOnlyTheRegistrysOwnWordMakesASchemaUnusable(t *testing.T) {
	registry := srfake.New()
	c := clientOf(t, registry, "ana:secret@")
	_, err := c.Schema(t.Context(), 9)
	require.ErrorIs(t, err, ErrUnusable)

	requireRetryable := func() {
		_, err := c.Schema(t.Context(), 9)
		require.Error(t, err)
		require.NotErrorIs(t, err, ErrUnusable)
		require.Equal(t, fault.Retryable, fault.ClassOf(err))
		require.NotRegexp(t, "secret|ana", fault.Describe(err))
	}
	for status, body := range map[int]string{
		http.StatusNotFound: "a proxy's page", http.StatusOK: "{}", http.StatusServiceUnavailable: "",
		http.StatusUnauthorized: `{"error_code":401,"message":"ana:secret is wrong"}`,
	} {
		registry.ClearInterceptors()
		registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(status)
			_, _ = w.Write([]byte(body))
			return true
		})
		requireRetryable()
	}
	registry.Close()
	requireRetryable()
}

func TestASchemaThatIsTooLongToFetchIsUnusable(t *testing.T) {
	for status, unusable := range map[int]bool{http.StatusOK: true, http.StatusBadGateway: false} {
		registry := srfake.New()
		registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(status)
			_, _ = w.Write([]byte(`{"schema":"` + strings.Repeat(" ", mostAnswerBytes) + `"}`))
			return true
		})
		_, err := clientOf(t, registry, "").Schema(t.Context(), 1)
		require.Error(t, err)
		require.Equal(t, unusable, errors.Is(err, ErrUnusable), status)
	}
}

func TestAWrongURLIsNotRepeated(t *testing.T) {
	for _, address := range []string{"ana:secret@127.0.0.1", "http://ana:12/secret@127.0.0.1", "http://ana:secret%@127.0.0.1"} {
		_, err := New(address)
		require.Error(t, err, address)
		require.NotContains(t, err.Error(), "secret")
	}
}
