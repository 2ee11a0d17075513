package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

const threeStreams = "lakemill.source.stream=A lakemill.source.route=a.{t}->a.{t} " +
	"lakemill.source.route.Bee=b.{t}->a.{t},c.{t}->c.{t} lakemill.source.route.D=d.{t}->d.{t} "

func TestEachStreamHasItsOwnRoutes(t *testing.T) {
	filters := map[string][]string{}
	for _, source := range settingstest.Resolve(t, threeStreams).Source().PerStream() {
		for _, route := range source.Routes {
			filters[source.Stream] = append(filters[source.Stream], route.Filter())
		}
	}
	require.Equal(t, map[string][]string{"A": {"a.*"}, "Bee": {"b.*", "c.*"}, "D": {"d.*"}}, filters)

	require.True(t, settingstest.Resolve(t, "lakemill.source.route.S=s.{t}->a.{t}").Reads("a.b"))
	require.Empty(t, settingstest.Resolve(t, threeStreams+"table.a.b.lakemill.source.stream=OWN").Routes)
	require.Empty(t, settingstest.Resolve(t, threeStreams+mirrorsB).Routes)
}

func TestRoutesThatDoNotSayOneThingAreRefused(t *testing.T) {
	require.ErrorContains(t, refusal(t, threeStreams+"lakemill.source.route.A=x.{t}->a.{t}"), "same stream")
	require.ErrorContains(t, refusal(t, "lakemill.source.stream=A lakemill.source.route.B=b.{t}->a.{t}"), "does not need it")
	require.ErrorContains(t, refusal(t, "lakemill.source.route=b.{t}->a.{t}"), "needs lakemill.source.stream")
	for _, key := range []string{"lakemill.source.route.A.B", "lakemill.source.route.LAKEMILL_INGEST", "table.a.b.lakemill.source.route.A"} {
		_, _, err := settings.Normalize([]settings.Entry{{Key: key, Value: "a.{t}->a.{t}"}})
		require.ErrorIs(t, err, settings.ErrInvalid, key)
	}
}
