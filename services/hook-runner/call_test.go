package hookrunner

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTagsAreAnObjectOfStrings(t *testing.T) {
	tags, err := parseTags([]byte(`{"rows":"3"}`))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"rows": "3"}, tags)
	tags, err = parseTags([]byte(" \n"))
	require.NoError(t, err)
	assert.Empty(t, tags)
	for _, output := range []string{`{"rows":3}`, `{"rows":null}`, `{"":"3"}`, `["3"]`, `done`} {
		_, err := parseTags([]byte(output))
		assert.ErrorContains(t, err, "not a JSON object of strings", output)
	}
}

func TestAWebhookMayNameOnlyTheOperatorsHosts(t *testing.T) {
	r := &runner{Options: Options{Hosts: []string{"any.test", " one.test:443", "[::1]"}}}
	for address, allowed := range map[string]bool{
		"http://ANY.test:81/x": true, "https://one.test/x": true, "http://[::1]:9/": true,
		"http://one.test/x": false, "http://any.test.other.test/": false, "http://any.test@other.test/": false,
	} {
		parsed, err := url.Parse(address)
		require.NoError(t, err)
		assert.Equal(t, allowed, r.allows(parsed), address)
	}
}

func TestAProgramPassesRefusesOrFailsByItsExitCode(t *testing.T) {
	t.Setenv("LAKEMILL_S3_SECRET", "hidden")
	r := &runner{Options: Options{Dir: t.TempDir()}}
	script := "#!/bin/sh\nread -r code\necho \"secret=$LAKEMILL_S3_SECRET\"\necho why >&2\nexit $code\n"
	require.NoError(t, os.WriteFile(filepath.Join(r.Dir, "hook"), []byte(script), 0o700))

	output, err := r.exec(t.Context(), "hook", []byte("0\n"))
	require.NoError(t, err)
	assert.Equal(t, "secret=\n", string(output))
	_, err = r.exec(t.Context(), "hook", []byte("1\n"))
	assert.Equal(t, refusal("why"), err)
	_, err = r.exec(t.Context(), "hook", []byte("2\n"))
	assert.EqualError(t, err, "exit status 2: why")
}
