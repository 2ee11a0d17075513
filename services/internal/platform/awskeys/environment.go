package awskeys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go"
	miniokeys "github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

var (
	// ErrNoKeys means that the environment names no source of keys that may be used.
	ErrNoKeys = errors.New("there are no AWS keys")
	// errSourceFailed means that a source is named, and gave no keys.
	errSourceFailed = errors.New("cannot get AWS keys")
)

// FromEnvironment returns the process's own keys. Nothing is read or asked until they are first needed.
//
// Without iam they come from the AWS SDK's chain, less the two sources at a metadata address: the container's and
// the instance's. With iam they are those of the machine's role, whatever other keys the environment has.
func FromEnvironment(iam bool) *Keys {
	e := &environment{iam: iam}
	return &Keys{fetch: e.fetch, outdated: e.profileChanged}
}

// environment remembers the source of the process's keys until the profile's files change. Login tools and mounted
// secrets rotate keys by writing those files.
type environment struct {
	iam bool
	// source is nil until it has given keys.
	source aws.CredentialsProvider
	// files is how the profile's files were at the last fetch.
	files profileStamp
}

func (e *environment) profileChanged() bool { return stampProfile() != e.files }

func (e *environment) fetch(ctx context.Context) (keys aws.Credentials, err error) {
	if files := stampProfile(); files != e.files {
		e.files = files
		e.source = nil
	}
	if e.source == nil {
		e.source, keys, err = findSource(ctx, e.iam)
	} else {
		keys, err = retrieveAnew(ctx, e.source)
	}
	if err != nil {
		return aws.Credentials{}, explain(err, e.iam)
	}

	// A process that states no expiry may still give other keys next time.
	if !keys.CanExpire && (keys.Source == processcreds.ProviderName || keys.Source == lenientSource) {
		keys.CanExpire = true
		keys.Expires = time.Now().Add(AssumedLife)
	}
	return keys, nil
}

// findSource returns the source of the keys, with its first ones.
func findSource(ctx context.Context, iam bool) (aws.CredentialsProvider, aws.Credentials, error) {
	source, loadErr := loadSource(ctx, iam)
	err := loadErr
	if loadErr == nil {
		var keys aws.Credentials
		keys, err = source.Retrieve(ctx)
		if err == nil {
			return source, keys, nil
		}
	}

	_, processFailed := errors.AsType[*processcreds.ProviderError](err)
	if !iam && (loadErr != nil || processFailed) {
		if keys, lenientErr := readProfileLeniently(ctx); lenientErr == nil && keys.HasKeys() {
			return aws.CredentialsProviderFunc(readProfileLeniently), keys, nil
		}
	}
	return nil, aws.Credentials{}, err
}

// loadSource chooses the source, and does not ask it yet.
func loadSource(ctx context.Context, iam bool) (aws.CredentialsProvider, error) {
	// A profile that is missing or wrong comes back empty. If the chain needs it, the chain says what is wrong.
	profile, _ := config.LoadSharedConfigProfile(ctx, profileName(), func(o *config.LoadSharedConfigOptions) {
		o.ConfigFiles = []string{configFile()}
		o.CredentialsFiles = []string{credentialsFile()}
	})
	chooseProfile := config.WithSharedConfigProfile(profileName())
	variables := keysInVariables()

	switch {
	case iam && startsFromMachine(&profile):
		return loadChain(ctx, chooseProfile)
	case iam:
		return machineRole(), nil
	case variables.HasKeys():
		// The chain starts with these too, but would first insist on a sound profile.
		return credentials.StaticCredentialsProvider{Value: variables}, nil
	case profile.Credentials.HasKeys() && profile.SourceProfileName == "":
		// Some login tools note a role_arn beside the keys that they got for that very role.
		return credentials.StaticCredentialsProvider{Value: profile.Credentials}, nil
	case profile.CredentialProcess != "" || profile.SSORoleName != "":
		// The profile goes before a web identity, which a cluster may have given the pod unasked.
		return loadChain(ctx, withoutMetadata, chooseProfile)
	}
	return loadChain(ctx, withoutMetadata)
}

func keysInVariables() aws.Credentials {
	return aws.Credentials{
		AccessKeyID:     cmp.Or(os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_ACCESS_KEY")),
		SecretAccessKey: cmp.Or(os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SECRET_KEY")),
		SessionToken:    os.Getenv("AWS_SESSION_TOKEN"),
	}
}

// startsFromMachine reports whether a profile assumes its role with the keys of the instance or the container.
func startsFromMachine(profile *config.SharedConfig) bool {
	for profile.Source != nil {
		profile = profile.Source
	}
	return profile.CredentialSource == "Ec2InstanceMetadata" || profile.CredentialSource == "EcsContainer"
}

func loadChain(ctx context.Context, options ...func(*config.LoadOptions) error) (aws.CredentialsProvider, error) {
	options = append(options,
		config.WithRegion(Region()),
		config.WithSharedConfigFiles([]string{configFile()}),
		config.WithSharedCredentialsFiles([]string{credentialsFile()}),
		// In the mode "auto", which the environment could choose, loading alone asks the instance for its region.
		config.WithDefaultsMode(aws.DefaultsModeLegacy),
	)
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	return loaded.Credentials, err
}

// withoutMetadata gives the chain's two sources at a metadata address a client that sends nothing.
func withoutMetadata(o *config.LoadOptions) error {
	o.EC2IMDSClientEnableState = imds.ClientDisabled
	o.EC2RoleCredentialOptions = func(role *ec2rolecreds.Options) { role.Client = noMetadata{} }
	o.EndpointCredentialOptions = func(container *endpointcreds.Options) {
		container.HTTPClient = noMetadata{}
		container.Retryer = aws.NopRetryer{}
	}
	return nil
}

type noMetadata struct{}

func (noMetadata) Do(*http.Request) (*http.Response, error) { return nil, ErrNoKeys }

func (noMetadata) GetMetadata(context.Context, *imds.GetMetadataInput, ...func(*imds.Options)) (*imds.GetMetadataOutput, error) {
	return nil, ErrNoKeys
}

// lenientSource marks the keys of readProfileLeniently.
const lenientSource = "lenient profile"

// readProfileLeniently uses minio-go's reader, for profiles that the SDK turns down and that earlier releases took.
// One is a credential_process that prints no "Version", or whose arguments a shell would misread.
func readProfileLeniently(ctx context.Context) (aws.Credentials, error) {
	value, err := (&miniokeys.FileAWSCredentials{}).RetrieveWithCredContext(&miniokeys.CredContext{Context: ctx})
	return aws.Credentials{
		AccessKeyID: value.AccessKeyID, SecretAccessKey: value.SecretAccessKey, SessionToken: value.SessionToken,
		CanExpire: !value.Expiration.IsZero(), Expires: value.Expiration, Source: lenientSource,
	}, err
}

// retrieveAnew passes by the SDK's cache, which would hold on to keys for longer than Keys does.
func retrieveAnew(ctx context.Context, source aws.CredentialsProvider) (aws.Credentials, error) {
	if cache, ok := source.(*aws.CredentialsCache); ok {
		cache.Invalidate()
	}
	return source.Retrieve(ctx)
}

// explain gives a source's error its class and hint.
func explain(err error, iam bool) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, ErrNoKeys) {
		return fault.New(fault.Permanent, ErrNoKeys,
			"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or pass --s3-credentials=iam")
	}

	// The SDK quotes the output of a process that it cannot parse, and that may hold a secret.
	cause, _, quotesOutput := strings.Cut(err.Error(), "parse failed of process output")
	if quotesOutput {
		cause += "credential_process printed no valid JSON"
	}
	described := fmt.Errorf("%w: %s", errSourceFailed, strings.Join(strings.Fields(cause), " "))
	if iam {
		return fault.New(fault.Retryable, described, "check the role of this instance or pod, or leave out --s3-credentials=iam")
	}
	hint := fmt.Sprintf("check the profile %q, and the AWS_ variables", profileName())
	if mayPass(err) {
		return fault.New(fault.Retryable, described, hint)
	}
	return fault.New(fault.Permanent, described, hint)
}

// mayPass reports whether a service that gives keys was asked, and did not answer or was in trouble.
func mayPass(err error) bool {
	response, asked := errors.AsType[*awshttp.ResponseError](err)
	if !asked {
		return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && strings.Contains(refusal.ErrorCode(), "Throttl") {
		return true
	}
	status := response.HTTPStatusCode()
	return status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}
