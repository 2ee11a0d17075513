package awskeys

import (
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// ecsAddress is what AWS_CONTAINER_CREDENTIALS_RELATIVE_URI is relative to.
const ecsAddress = "http://169.254.170.2"

// machineRole is the part of the SDK's chain that gives a machine's role: a pod's web identity, the container's
// role, or the instance's. The whole chain cannot be told to pass over the keys that come before these.
func machineRole() aws.CredentialsProvider {
	if tokenFile := os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"); tokenFile != "" {
		return webIdentityRole(tokenFile)
	}
	if path := os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return containerRole(ecsAddress + path)
	}
	if address := os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI"); address != "" {
		return containerRole(address)
	}
	return ec2rolecreds.New()
}

func webIdentityRole(tokenFile string) aws.CredentialsProvider {
	options := sts.Options{Region: Region()}
	// AWS_ENDPOINT_URL does not count here: it names the store, which need not be an STS too.
	if address := os.Getenv("AWS_ENDPOINT_URL_STS"); address != "" {
		options.BaseEndpoint = &address
	}
	nameSession := func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = os.Getenv("AWS_ROLE_SESSION_NAME") }
	return stscreds.NewWebIdentityRoleProvider(sts.New(options), os.Getenv("AWS_ROLE_ARN"), stscreds.IdentityTokenFile(tokenFile), nameSession)
}

func containerRole(address string) aws.CredentialsProvider {
	return endpointcreds.New(address, func(o *endpointcreds.Options) {
		o.AuthorizationToken = os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
		if tokenFile := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); tokenFile != "" {
			// The file is read each time, since its token is rotated.
			o.AuthorizationTokenProvider = endpointcreds.TokenProviderFunc(func() (string, error) {
				token, err := os.ReadFile(tokenFile)
				return strings.TrimSpace(string(token)), err
			})
		}
	})
}
