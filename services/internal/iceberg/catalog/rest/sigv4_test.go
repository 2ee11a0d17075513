package rest_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys/awstest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func TestSigningKeysThatEndEarlyAreFetchedAgain(t *testing.T) {
	var issued atomic.Int32
	container := routes{"GET /keys": func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"AccessKeyId":"key%d","SecretAccessKey":"s","Token":"t","Expiration":"2100-01-01T00:00:00Z"}`, issued.Add(1))
	}}
	awstest.Isolate(t, "AWS_CONTAINER_CREDENTIALS_FULL_URI="+container.serve(t)+"/keys")
	standIn := routes{configRoute: func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Authorization"), "Credential=key2/") {
			fmt.Fprint(w, "{}")
			return
		}
		w.Header().Set("X-Amzn-Errortype", "ExpiredTokenException")
		text(http.StatusForbidden, `{"message":"The security token included in the request is expired"}`)(w, r)
	}}

	_, err := standIn.open(t, catalog.Options{}).Connect(t.Context())
	assert.Contains(t, fault.Hint(err), "pass --catalog-sigv4")
	_, err = standIn.open(t, catalog.Options{SigV4: true}).Connect(t.Context())
	assert.ErrorIs(t, err, awskeys.ErrNoKeys)
	assert.Zero(t, issued.Load(), "the container's keys are for --s3-credentials=iam")

	_, err = standIn.open(t, catalog.Options{SigV4: true, IAM: true}).Connect(t.Context())
	assert.NoError(t, err)
}
