package rest_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys/awstest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

func TestHeadersGoToTheCatalogAndToNoOtherServer(t *testing.T) {
	giveToken := func(realm string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, realm, r.Header.Get("Polaris-Realm"))
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"token"}`)
		}
	}
	standIn := routes{
		"POST /v1/oauth/tokens": giveToken("analytics"),
		loadRoute: func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "analytics", r.Header.Get("Polaris-Realm"))
			assert.Equal(t, []string{"a, b: c", "d"}, r.Header.Values("X-Team"))
			assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
			noTable(w, r)
		},
	}
	options := catalog.Options{Credential: "me:secret", Headers: []string{"polaris-realm:analytics\r\nX-Team: a, b: c\n", "X-Team: d"}}
	load(t, standIn.open(t, options))

	options.TokenURL = routes{"POST /token": giveToken("")}.serve(t) + "/token"
	load(t, standIn.open(t, options))
}

func TestSecretsThatAServerQuotesAreHidden(t *testing.T) {
	awstest.Isolate(t, "AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=key", "AWS_SESSION_TOKEN=hunter2-session")
	quote := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			key := strings.TrimPrefix(r.Header.Get("X-Key"), "Key ")
			said := fmt.Sprint("you sent ", key, r.Header["Authorization"], r.Header["X-Amz-Security-Token"], r.FormValue("client_secret"))
			text(status, fmt.Sprintf(`{"message":%q}`, said))(w, r)
		}
	}
	standIn := routes{configRoute: quote(http.StatusForbidden), "POST /v1/oauth/tokens": quote(http.StatusBadGateway)}
	for _, options := range []catalog.Options{{Token: "hunter2-token"}, {SigV4: true}, {Credential: "me:hunter2-client"}} {
		options.Headers = []string{"X-Key: Key hunter2-header"}
		_, err := standIn.open(t, options).Connect(t.Context())
		assert.ErrorContains(t, err, "you sent ***")
		assert.NotContains(t, fault.Describe(err), "hunter2")
	}
}

func TestWrongOptionsAreRefusedWithoutTheirSecrets(t *testing.T) {
	awstest.Isolate(t)
	for _, c := range []struct {
		options catalog.Options
		says    string
	}{
		{catalog.Options{Headers: []string{"hunter2"}}, "NAME: VALUE"},
		{catalog.Options{Headers: []string{"X-Key=hunter2"}}, "NAME: VALUE"},
		{catalog.Options{Headers: []string{"X Key: hunter2"}}, "NAME: VALUE"},
		{catalog.Options{Headers: []string{"X-Key: hunter2\rHost: other"}}, "NAME: VALUE"},
		{catalog.Options{Headers: []string{"host: hunter2"}}, "cannot give Host"},
		{catalog.Options{Headers: []string{"X-Iceberg-Access-Delegation: vended-credentials"}}, "--catalog-vended-credentials"},
		{catalog.Options{Headers: []string{"Authorization: Basic hunter2"}, Token: "hunter2"}, "not both"},
		{catalog.Options{SigV4: true, Credential: "me:hunter2"}, "--catalog-credential or --catalog-sigv4"},
		{catalog.Options{SigV4: true, SigV4Region: "eu/west"}, "such as eu-west-1"},
	} {
		c.options.URL = "http://127.0.0.1:1"
		_, err := rest.Open(c.options, storetest.Dir(t))
		require.ErrorContains(t, err, c.says)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
