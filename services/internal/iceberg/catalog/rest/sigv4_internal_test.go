package rest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys/awstest"
)

func TestTheServiceAndRegionFollowFromTheHost(t *testing.T) {
	awstest.Isolate(t, "AWS_REGION=own-region")
	for host, want := range map[string]string{
		"glue.eu-west-1.amazonaws.com":                   "glue eu-west-1",
		"glue-fips.us-east-2.amazonaws.com":              "glue us-east-2",
		"s3tables.cn-north-1.amazonaws.com.cn":           "s3tables cn-north-1",
		"s3tables.us-west-2.api.aws":                     "s3tables us-west-2",
		"vpce-0a1b-2c.glue.eu-west-1.vpce.amazonaws.com": "glue eu-west-1",
		"a1b2.execute-api.ap-south-1.amazonaws.com":      "execute-api ap-south-1",
		"glue.lake.example":                              "execute-api own-region",
	} {
		s, err := newSigner(catalog.Options{}, host, nil)
		require.NoError(t, err)
		assert.Equal(t, want, s.service+" "+s.region, host)
	}
	s, err := newSigner(catalog.Options{SigV4Service: "other", SigV4Region: "given"}, "glue.eu-west-1.amazonaws.com", nil)
	require.NoError(t, err)
	assert.Equal(t, "other given", s.service+" "+s.region)
}
