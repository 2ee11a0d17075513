package hookrunner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func TestAProgramThatCannotStartSaysWhatIsMissing(t *testing.T) {
	r := &runner{Options: Options{Dir: t.TempDir()}}
	for script, words := range map[string]string{
		"#! /no/such/shell -e\ntrue\n": `names "/no/such/shell", which is not installed`,
		"#!/no/such/shell":             "Alpine image",
		"#!/bin/sh\r\ntrue\r\n":        "Unix line endings",
		"true\n":                       "with a #! line",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(r.Dir, "hook"), []byte(script), 0o700))
		_, err := r.exec(t.Context(), "hook", nil)
		require.Error(t, err)
		assert.Contains(t, fault.Describe(err), words)
		assert.Equal(t, fault.Retryable, fault.ClassOf(err))
	}
	_, err := r.exec(t.Context(), "absent", nil)
	assert.Contains(t, fault.Hint(err), "put a program of that name")
}
