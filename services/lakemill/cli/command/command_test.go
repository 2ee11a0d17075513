package command

import (
	"errors"
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/settings"
)

func TestAnErrorsKindGivesTheExitStatus(t *testing.T) {
	assert.Equal(t, 1, ExitStatus(errors.New("the disk is full")))
	assert.Equal(t, 2, ExitStatus(fmt.Errorf("publish: %w", Usagef("no such file"))))
	assert.Equal(t, 2, ExitStatus(settings.Invalid("no such key")))
	assert.Equal(t, 3, ExitStatus(fmt.Errorf("%w: a table failed", job.ErrHalted)))
}

func TestAFileInPlaceOfTheTableIsAnsweredWithTheRightCall(t *testing.T) {
	err := OnTable(nil)(&cobra.Command{Use: "publish TABLE [FILE...]"}, []string{"My Orders.csv"})
	require.ErrorContains(t, err, "the call is: publish TABLE [FILE...]")
	assert.Equal(t, 2, ExitStatus(err))
}

func TestAFlagWinsOverItsVariable(t *testing.T) {
	t.Setenv("LAKEMILL_HTTP_PORT", "1")
	t.Setenv("LAKEMILL_NATS_PORT", "2")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	httpPort := flags.Int("http-port", 0, "")
	natsPort := flags.Int("nats-port", 0, "")
	require.NoError(t, flags.Parse([]string{"--nats-port", "3"}))
	require.NoError(t, FlagsFromEnvironment(flags))
	assert.Equal(t, 1, *httpPort)
	assert.Equal(t, 3, *natsPort)

	t.Setenv("LAKEMILL_LIMIT", "many")
	flags.Int("limit", 0, "")
	assert.ErrorContains(t, FlagsFromEnvironment(flags), "LAKEMILL_LIMIT")
}
