// Package awstest keeps a test apart from the AWS settings of the machine that it runs on.
package awstest

import (
	"os"
	"strings"
	"testing"
)

// Isolate leaves the test with no keys and no profile, with the instance's metadata turned off, and then with the
// given variables, each as NAME=VALUE.
func Isolate(t *testing.T, variables ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}
