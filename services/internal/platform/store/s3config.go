package store

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"gopkg.in/ini.v1"
)

// AWSEndpoint is the endpoint when none is given.
const AWSEndpoint = "https://s3.amazonaws.com"

// newS3 sets up a client from the usual AWS variables and profile. It sends no request.
func newS3(location string, iam bool) (*S3, error) {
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
	profile := readProfile()
	region := cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), profile["region"], "us-east-1")
	address := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), profile["endpoint_url"], AWSEndpoint)
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, badLocation("set AWS_ENDPOINT_URL to a URL such as http://127.0.0.1:9000", "%q is not an endpoint", address)
	}
	keys, err := findKeys(iam)
	if err != nil {
		return nil, err
	}
	transport, err := minio.DefaultTransport(endpoint.Scheme == "https")
	if err != nil {
		return nil, err
	}
	transport.ResponseHeaderTimeout = 20 * time.Second
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: region, Transport: transport,
		// Longer outages are the callers' business: they report them while they retry.
		MaxRetries: 3,
	})
	if err != nil {
		return nil, badLocation("check AWS_ENDPOINT_URL", "%v", err)
	}
	return &S3{client: client, bucket: bucket, prefix: prefix, region: region}, nil
}

func findKeys(iam bool) (*credentials.Credentials, error) {
	if iam {
		return credentials.NewIAM(""), nil
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	if value, err := keys.GetWithContext(nil); err != nil || value.AccessKeyID == "" || value.SecretAccessKey == "" {
		return nil, badLocation("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or pass --s3-credentials=iam",
			"there are no S3 keys")
	}
	return keys, nil
}

// readProfile returns the chosen profile of the AWS config file, which is often absent.
func readProfile() map[string]string {
	home, _ := os.UserHomeDir()
	path := cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config"))
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, path)
	if err != nil {
		return nil
	}
	section := "default"
	if name := os.Getenv("AWS_PROFILE"); name != "" && name != section {
		section = "profile " + name
	}
	return file.Section(section).KeysHash()
}
