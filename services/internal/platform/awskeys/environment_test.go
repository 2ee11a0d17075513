package awskeys_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys/awstest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// cloud stands in, on loopback, for STS and for the metadata of an instance and of a container.
// The id of the keys that it gives says how they were got.
type cloud struct {
	url, dir         string
	metadataRequests atomic.Int32
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/" {
		serveSTS(w, r)
		return
	}
	c.metadataRequests.Add(1)
	const keys = `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"s","Token":"t","Expiration":"2100-01-01T00:00:00Z"}`
	switch r.URL.Path {
	case "/container":
		fmt.Fprintf(w, keys, "container"+r.Header.Get("Authorization"))
	case "/latest/meta-data/iam/security-credentials/role":
		fmt.Fprintf(w, keys, "instance")
	default:
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "60")
		_, _ = io.WriteString(w, "role")
	}
}

func serveSTS(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.FormValue("RoleArn"), "forbidden") {
		http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", http.StatusForbidden)
		return
	}
	caller := r.FormValue("WebIdentityToken")
	if _, scope, signed := strings.Cut(r.Header.Get("Authorization"), "Credential="); signed {
		caller, _, _ = strings.Cut(scope, "/")
	}
	fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>role-of-%[2]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
		<SessionToken>t</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
		r.FormValue("Action"), caller)
}

// setup is an environment. In each of its texts, $CLOUD is the stand-in's URL, and $DIR a folder with a file "token",
// and a program "process" that prints its first argument's file.
type setup struct {
	variables           []string
	config, credentials string
	output              string
	iam                 bool
}

// apply points every address that the SDK could ask at the stand-in.
func (s setup) apply(t *testing.T) *cloud {
	c := &cloud{dir: t.TempDir()}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL
	expand := strings.NewReplacer("$CLOUD", c.url, "$DIR", c.dir).Replace

	files := map[string]string{
		"config": s.config, "credentials": s.credentials, "output": s.output, "token": "pod", "process": "#!/bin/sh\nexec cat \"$1\"\n",
	}
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(c.dir, name), []byte(expand(text)), 0o700))
	}
	variables := append([]string{
		"AWS_CONFIG_FILE=$DIR/config", "AWS_SHARED_CREDENTIALS_FILE=$DIR/credentials", "AWS_ENDPOINT_URL_STS=$CLOUD",
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=$CLOUD", "AWS_EC2_METADATA_DISABLED=false",
	}, s.variables...)
	for i := range variables {
		variables[i] = expand(variables[i])
	}
	awstest.Isolate(t, variables...)
	return c
}

const (
	ownKeys       = "aws_access_key_id = profile\naws_secret_access_key = s\n"
	role          = "role_arn = arn:aws:iam::123456789012:role/lake\n"
	process       = "[default]\ncredential_process = $DIR/process $DIR/output\n"
	containerRole = "AWS_CONTAINER_CREDENTIALS_FULL_URI=$CLOUD/container"
)

var (
	keyVariables = []string{"AWS_ACCESS_KEY_ID=variables", "AWS_SECRET_ACCESS_KEY=s"}
	webIdentity  = []string{"AWS_WEB_IDENTITY_TOKEN_FILE=$DIR/token", "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/pod"}
)

func TestEachSourceOfKeys(t *testing.T) {
	for name, c := range map[string]struct {
		setup
		want string
	}{
		"variables":                       {setup{variables: keyVariables, credentials: "[default]\n" + ownKeys}, "variables"},
		"the older variables":             {setup{variables: []string{"AWS_ACCESS_KEY=older", "AWS_SECRET_KEY=s"}}, "older"},
		"variables and a missing profile": {setup{variables: append([]string{"AWS_PROFILE=none"}, keyVariables...)}, "variables"},
		"the credentials file":            {setup{variables: []string{"AWS_PROFILE=lake"}, credentials: "[lake]\n" + ownKeys}, "profile"},
		"the config file":                 {setup{variables: []string{"AWS_PROFILE=lake"}, config: "[profile lake]\n" + ownKeys}, "profile"},
		"keys with a note of their role":  {setup{credentials: "[default]\n" + ownKeys + role}, "profile"},
		"keys beside a wrong setting":     {setup{config: "[default]\nretry_mode = often\n" + ownKeys}, "profile"},
		"a profile before a web identity": {setup{variables: webIdentity, credentials: "[default]\n" + ownKeys}, "profile"},
		"a web identity":                  {setup{variables: webIdentity}, "role-of-pod"},
		"a process": {
			setup{variables: webIdentity, config: process, output: `{"Version":1,"AccessKeyId":"process","SecretAccessKey":"s"}`}, "process",
		},
		"a process that states no version": {setup{config: process, output: `{"AccessKeyId":"process","SecretAccessKey":"s"}`}, "process"},
		"a role": {
			setup{config: "[default]\nsource_profile = base\n" + role, credentials: "[base]\n" + ownKeys}, "role-of-profile",
		},

		"iam on an instance":      {setup{iam: true}, "instance"},
		"iam passes over keys":    {setup{iam: true, variables: keyVariables, credentials: "[default]\n" + ownKeys}, "instance"},
		"iam with a web identity": {setup{iam: true, variables: webIdentity}, "role-of-pod"},
		"iam in a container":      {setup{iam: true, variables: []string{containerRole}}, "container"},
		"iam with a pod identity": {
			setup{iam: true, variables: []string{containerRole, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=$DIR/token"}}, "containerpod",
		},
		"iam and a further role": {setup{iam: true, config: "[default]\ncredential_source = Ec2InstanceMetadata\n" + role}, "role-of-instance"},
	} {
		t.Run(name, func(t *testing.T) {
			cloud := c.apply(t)
			requireID(t, awskeys.FromEnvironment(c.iam), c.want)
			if !c.iam {
				require.Zero(t, cloud.metadataRequests.Load())
			}
		})
	}
}

func TestNoMetadataAddressIsAskedWithoutIAM(t *testing.T) {
	for name, s := range map[string]setup{
		"an instance":              {},
		"a container":              {variables: []string{containerRole}},
		"the defaults mode auto":   {variables: []string{"AWS_DEFAULTS_MODE=auto"}},
		"a role from an instance":  {config: "[default]\ncredential_source = Ec2InstanceMetadata\n" + role},
		"a role from a container":  {variables: []string{containerRole}, config: "[default]\ncredential_source = EcsContainer\n" + role},
		"a role from another role": {config: "[default]\nsource_profile = b\n" + role + "[profile b]\ncredential_source = Ec2InstanceMetadata\n" + role},
	} {
		t.Run(name, func(t *testing.T) {
			cloud := s.apply(t)
			_, err := awskeys.FromEnvironment(false).Get(t.Context())
			require.ErrorIs(t, err, awskeys.ErrNoKeys)
			require.Contains(t, fault.Hint(err), "--s3-credentials=iam")
			require.Zero(t, cloud.metadataRequests.Load())

			_, err = awskeys.FromEnvironment(true).Get(t.Context())
			require.NoError(t, err)
			require.Positive(t, cloud.metadataRequests.Load(), "the stand-in is where the SDK would have asked")
		})
	}
}

func TestASourceThatFailsSaysWhy(t *testing.T) {
	const fromBase = "[default]\nsource_profile = base\n"
	for name, c := range map[string]struct {
		setup
		says  string
		class fault.Class
	}{
		"a process fails":          {setup{config: "[default]\ncredential_process = false now\n"}, "credential_process: exit status 1", fault.Permanent},
		"a process prints no JSON": {setup{config: process, output: `{"SecretAccessKey":"hunter2"`}, "no valid JSON", fault.Permanent},
		"the profile is missing":   {setup{variables: []string{"AWS_PROFILE=typo"}}, "typo", fault.Permanent},
		"the role is forbidden": {
			setup{config: fromBase + "role_arn = arn:aws:iam::123456789012:role/forbidden", credentials: "[base]\n" + ownKeys},
			"AccessDenied", fault.Permanent,
		},
		"STS is away": {
			setup{
				variables: []string{"AWS_ENDPOINT_URL_STS=" + closedAddress(), "AWS_MAX_ATTEMPTS=1"},
				config:    fromBase + role, credentials: "[base]\n" + ownKeys,
			},
			"connection refused", fault.Retryable,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.apply(t)
			_, err := awskeys.FromEnvironment(false).Get(t.Context())
			require.ErrorContains(t, err, c.says)
			require.NotContains(t, err.Error(), "hunter2")
			require.Equal(t, c.class, fault.ClassOf(err))
		})
	}
}

func closedAddress() string {
	server := httptest.NewServer(nil)
	server.Close()
	return server.URL
}

func TestAProcessIsRunAgainForNewKeys(t *testing.T) {
	const output = `{"Version":1,"AccessKeyId":%q,"SecretAccessKey":"s","Expiration":"2100-01-01T00:00:00Z"}`
	cloud := setup{config: process, output: fmt.Sprintf(output, "first")}.apply(t)
	keys := awskeys.FromEnvironment(false)
	requireID(t, keys, "first")

	require.NoError(t, os.Remove(filepath.Join(cloud.dir, "output")))
	keys.Refused()
	_, err := keys.Get(t.Context())
	require.Error(t, err)
	require.Equal(t, fault.Retryable, fault.ClassOf(err), "it has worked before")

	require.NoError(t, os.WriteFile(filepath.Join(cloud.dir, "output"), fmt.Appendf(nil, output, "second"), 0o600))
	requireID(t, keys, "second")
}

func TestKeysThatAreRotatedInTheProfileAreTakenUp(t *testing.T) {
	const profile = "[default]\naws_access_key_id = %s\naws_secret_access_key = s\n"
	for _, file := range []string{"credentials", "config"} {
		path := filepath.Join(setup{}.apply(t).dir, file)
		rotate := func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
		keys := awskeys.FromEnvironment(false)
		rotate(fmt.Sprintf(profile, "first"))
		requireID(t, keys, "first")

		rotate("")
		requireID(t, keys, "first")
		rotate(fmt.Sprintf(profile, "second"))
		requireID(t, keys, "second")
	}
}

func TestAProcessThatStatesNoExpiryIsRunAgainAfterARefusal(t *testing.T) {
	const output = `{"Version":1,"AccessKeyId":%q,"SecretAccessKey":"s"}`
	cloud := setup{config: process, output: fmt.Sprintf(output, "first")}.apply(t)
	keys := awskeys.FromEnvironment(false)
	requireID(t, keys, "first")

	require.NoError(t, os.WriteFile(filepath.Join(cloud.dir, "output"), fmt.Appendf(nil, output, "second"), 0o600))
	require.True(t, keys.Refused())
	requireID(t, keys, "second")
}
