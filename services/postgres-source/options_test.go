package postgressource

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const someURL = "postgres://me:hunter2@127.0.0.1:1/shop"

func TestWrongOptionsAreRefusedWithoutThePassword(t *testing.T) {
	for want, options := range map[string]Options{
		"percent-encoded":        {URL: "postgres://me:hunter2%zz@127.0.0.1:1/shop"},
		"ssl parameters":         {URL: "host=127.0.0.1 password=hunter2 sslmode=sometimes"},
		"--postgres takes":       {URL: "postgres://me:hunter2/x@127.0.0.1:1/shop"},
		"--postgres-slot":        {URL: someURL, Slot: "My slot"},
		"--postgres-publication": {URL: someURL, Publication: strings.Repeat("p", 56)},
		"--postgres-tables":      {URL: someURL, Tables: []string{"sales."}},
	} {
		err := options.Check()
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestThePublicationIsNamedAfterTheSlot(t *testing.T) {
	checked, err := Options{URL: someURL, Slot: "second"}.check()
	require.NoError(t, err)
	assert.Equal(t, "second", checked.Publication)
	assert.Equal(t, "127.0.0.1:1/shop", checked.Address.String())
}
