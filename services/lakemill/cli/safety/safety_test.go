package safety

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

func TestOnlyAYesOnTheTerminalGoesOn(t *testing.T) {
	for typed, want := range map[string]bool{"y\n": true, " YES \r\n": true, "\n": false, "n\n": false, "yep\n": false, "": false} {
		var screen strings.Builder
		confirmed, err := new(Flags).confirm(t.Context(), "Drop it?", strings.NewReader(typed), &screen)
		require.Equal(t, want, confirmed, "%q", typed)
		require.Equal(t, want, err == nil, "%q", typed)
		require.Equal(t, "Drop it? [y/N] ", screen.String())
	}
}

func TestWithNoTerminalTheFlagsDecide(t *testing.T) {
	confirmed, err := new(Flags).confirm(t.Context(), "", nil, io.Discard)
	require.False(t, confirmed)
	require.ErrorContains(t, err, "--yes")
	require.Equal(t, 2, command.ExitStatus(err))

	confirmed, err = (&Flags{Yes: true}).confirm(t.Context(), "", nil, io.Discard)
	require.NoError(t, err)
	require.True(t, confirmed)

	confirmed, err = (&Flags{Yes: true, DryRun: true}).confirm(t.Context(), "", nil, io.Discard)
	require.NoError(t, err)
	require.False(t, confirmed)
}

func TestAnInterruptDeclines(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	keyboard, typist := io.Pipe()
	defer func() { _ = typist.Close() }()
	confirmed, err := new(Flags).confirm(ctx, "", keyboard, io.Discard)
	require.False(t, confirmed)
	require.ErrorIs(t, err, errDeclined)
}
