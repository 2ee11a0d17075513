package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

func TestARoutingTableWithoutItsTablesMasksGetsANotice(t *testing.T) {
	const routes = "table.in.all.lakemill.route-by=event.to "
	for words, warns := range map[string]bool{
		routes + "table.out.*.lakemill.transform.hash=email": true,
		routes + "lakemill.transform.hash=email":             false,
		routes + "table.out.*.lakemill.transform.drop=":      false,
		"table.out.*.lakemill.transform.hash=email":          false,
	} {
		notices, err := settings.Check(settingstest.Entries(t, words))
		require.NoError(t, err)
		require.Equal(t, warns, strings.Contains(strings.Join(notices, "\n"), "stored as it came"), words)
	}
}
