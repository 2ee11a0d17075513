package configresolver

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

func TestAChangeIsListedAtTheWidestScopeThatHasIt(t *testing.T) {
	const key = "lakemill.commit.interval"
	const named = "table.a.b.lakemill.on-mismatch=fail table.c.*.lakemill.on-mismatch=fail "
	for after, want := range map[string][]events.Table{
		key + "=1s":                          {""},
		"table.a.*." + key + "=1s":           {"a.*"},
		key + "=1s table.a.*." + key + "=2s": {"", "a.*"},
		key + "=1s table.a.*." + key + "= table.a.b." + key + "=1s": {"", "a.b"},
	} {
		found, err := differences(settingstest.Entries(t, named), settingstest.Entries(t, named+after))
		require.NoError(t, err)
		var scopes []events.Table
		for _, d := range found {
			scopes = append(scopes, d.Table)
		}
		require.Equal(t, want, scopes, after)
	}
}

func TestARouteIsNoChangeForATableWithAStreamOfItsOwn(t *testing.T) {
	const own = "table.a.b.lakemill.source.stream=OWN "
	without := settingstest.Entries(t, own)
	with := settingstest.Entries(t, own+"lakemill.source.route.CLICKS=clicks.{type}->web.{type}")
	added, err := differences(without, with)
	require.NoError(t, err)
	require.Len(t, added, 1)
	removed, err := differences(with, without)
	require.NoError(t, err)
	require.Len(t, removed, 1)
}
