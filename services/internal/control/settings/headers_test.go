package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

// refusal returns the error for KEY=VALUE words, each of which must be right by itself.
func refusal(t *testing.T, words string) error {
	_, err := settings.Check(settingstest.Entries(t, words))
	return err
}

func TestHeadersGoIntoAMapThatIsMaskedByName(t *testing.T) {
	options := settingstest.Resolve(t, "lakemill.source.headers=Trace-ID,user lakemill.transform.hash=_nats.headers.user").Decoding()
	require.Equal(t, []string{"trace-id", "user"}, options.Transforms.Headers)
	require.True(t, options.Rows.Pins["_nats.headers"].Map)

	require.ErrorContains(t, refusal(t, "lakemill.source.headers=* lakemill.transform.hash=_nats.headers"), "name the header")
	require.ErrorContains(t, refusal(t, "lakemill.source.headers=* lakemill.transform.drop=_nats"), "drops all")
	for _, wrong := range []string{"*,a", "x-*", "a: b"} {
		_, _, err := settings.Normalize([]settings.Entry{{Key: "lakemill.source.headers", Value: wrong}})
		require.ErrorIs(t, err, settings.ErrInvalid, wrong)
	}
}

func TestABareFormatHasNoChangeEvents(t *testing.T) {
	require.ErrorContains(t, refusal(t, "lakemill.source.format=value lakemill.source.envelope=debezium"), "no change event")
	require.ErrorContains(t, refusal(t, "lakemill.source.format=bytes lakemill.transform.unnest=a"), "no list")
}
