package fault

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPanicIsLoggedAndCountedEvenIfItsErrorIsDropped(t *testing.T) {
	var log strings.Builder
	LogPanicsTo(slog.New(slog.NewTextHandler(&log, nil)))
	defer LogPanicsTo(nil)
	before := Panics()

	_ = Guard(func() error { return nil })
	require.Empty(t, log.String())

	_ = Guard(func() error { panic("out of range") })
	require.Equal(t, before+1, Panics())
	require.Contains(t, log.String(), "out of range")
	require.Contains(t, log.String(), "panic_test.go")
}
