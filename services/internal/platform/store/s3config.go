package store

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// AWSEndpoint is the endpoint when none is given.
const AWSEndpoint = "https://s3.amazonaws.com"

// Access is the way to a bucket. An empty Endpoint or Region is taken from the usual AWS variables and profile.
type Access struct {
	Endpoint, Region string
	Keys             *awskeys.Keys
}

// KeysOf returns the process's own keys: those that the warehouse has already, or new ones if it is not on S3.
func KeysOf(warehouse Store, iam bool) *awskeys.Keys {
	if bucket, ok := warehouse.(*S3); ok {
		return bucket.keys
	}
	return awskeys.FromEnvironment(iam)
}

// openS3 opens a warehouse with the process's own keys. Unless those are the machine's role, it fetches them at once,
// so that keys which are missing or wrongly named count as a wrong call.
func openS3(location string, iam bool) (*S3, error) {
	transport, err := newTransport()
	if err != nil {
		return nil, err
	}
	s, err := newS3(location, Access{Keys: awskeys.FromEnvironment(iam)}, transport)
	if err != nil || iam {
		return s, err
	}
	_, err = s.keys.Get(context.Background())
	if fault.ClassOf(err) == fault.Permanent {
		return nil, badLocation(fault.Hint(err), "%v", err)
	}
	// After an error that may pass, the first request asks for the keys again.
	return s, nil
}

func newTransport() (*http.Transport, error) {
	transport, err := minio.DefaultTransport(true)
	if err != nil {
		return nil, err
	}
	transport.ResponseHeaderTimeout = 20 * time.Second
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	return transport, nil
}

// newS3 sets up a client for a location of the form bucket/prefix. It sends no request.
func newS3(location string, access Access, transport *http.Transport) (*S3, error) {
	bucket, prefix, _ := strings.Cut(location, "/")
	if err := s3utils.CheckValidBucketNameStrict(bucket); err != nil {
		return nil, badLocation("set --warehouse to s3://bucket/prefix", "%q is not a bucket's name", bucket)
	}
	prefix = strings.Trim(prefix, "/")
	if prefix != "" {
		prefix += "/"
	}
	if err := checkKey(prefix); err != nil {
		return nil, badLocation("set --warehouse to s3://bucket/prefix", "%v", err)
	}

	region := cmp.Or(access.Region, awskeys.Region())
	address := cmp.Or(access.Endpoint, awskeys.S3Endpoint(), AWSEndpoint)
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		hint := "set AWS_ENDPOINT_URL to a URL such as http://127.0.0.1:9000"
		if access.Endpoint != "" {
			hint = "correct s3.endpoint in the catalog"
		}
		return nil, badLocation(hint, "%q is not an endpoint", address)
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.New(keyProvider{access.Keys}), Secure: endpoint.Scheme == "https", Region: region, Transport: transport,
		// Longer outages are the callers' business: they report them while they retry.
		MaxRetries: 3,
	})
	if err != nil {
		return nil, badLocation("check AWS_ENDPOINT_URL", "%v", err)
	}
	return &S3{client: client, transport: transport, keys: access.Keys, bucket: bucket, prefix: prefix, region: region}, nil
}

// keyProvider gives minio-go the keys. Several clients may share them, so it tells each never to keep a copy.
type keyProvider struct{ keys *awskeys.Keys }

func (p keyProvider) IsExpired() bool { return true }

func (p keyProvider) Retrieve() (credentials.Value, error) { return p.RetrieveWithCredContext(nil) }

// RetrieveWithCredContext leaves the time limit to Keys, since other requests may be waiting for the same fetch.
func (p keyProvider) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	keys, err := p.keys.Get(context.Background())
	return credentials.Value{
		AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.SessionToken,
		SignerType: credentials.SignatureV4,
	}, err
}
