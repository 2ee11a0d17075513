package rest

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
)

var (
	// awsHost matches an endpoint of AWS, also a private one. Its groups are the service and the region.
	awsHost   = regexp.MustCompile(`(?:^|\.)(glue|s3tables|execute-api)(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?(?:amazonaws\.com|api\.aws)`)
	scopeWord = regexp.MustCompile(`^[\w-]+$`)
)

// signer signs requests with AWS Signature Version 4.
type signer struct {
	service, region string
	keys            *awskeys.Keys
	sdk             *v4.Signer
}

// newSigner takes the service and the region from the options, or else from the catalog's host. For a host that is
// not AWS's it assumes an API Gateway in the environment's region, as Iceberg's own clients do.
func newSigner(options catalog.Options, host string, keys *awskeys.Keys) (*signer, error) {
	service := "execute-api"
	region := awskeys.Region()
	if named := awsHost.FindStringSubmatch(host); named != nil {
		service = named[1]
		region = named[2]
	}
	s := &signer{
		service: cmp.Or(options.SigV4Service, service),
		region:  cmp.Or(options.SigV4Region, region),
		keys:    keys,
		sdk:     v4.NewSigner(),
	}
	if !scopeWord.MatchString(s.service) || !scopeWord.MatchString(s.region) {
		return nil, errors.New("--catalog-sigv4-service takes a name such as glue, and --catalog-sigv4-region one such as eu-west-1")
	}
	return s, nil
}

// sign signs the request's address, headers and body.
func (s *signer) sign(request *http.Request, body []byte) error {
	keys, err := s.keys.Get(request.Context())
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	hash := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", hash)
	return s.sdk.SignHTTP(request.Context(), keys, request, hash, s.service, s.region, time.Now())
}

// hint is the advice when a signed request is denied.
func (s *signer) hint() string {
	return fmt.Sprintf("check the AWS keys and their policy, and that --catalog-sigv4-service is %s and --catalog-sigv4-region is %s",
		s.service, s.region)
}
