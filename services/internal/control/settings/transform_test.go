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

func TestATransformThatDoesLessThanItSeemsGetsANotice(t *testing.T) {
	const routes = "table.in.all.lakemill.route-by=event.to "
	for words, notice := range map[string]string{
		routes + "table.in.all.lakemill.transform.hash=email":                                   "hash does not apply to the events",
		routes + "table.in.all.lakemill.transform.set.a=1":                                      "set.a does not apply to the events",
		routes + "table.in.all.lakemill.dedupe-by=id":                                           "dedupe-by does not apply to the events",
		routes + "table.in.all.lakemill.transform.drop=a table.out.*.lakemill.transform.drop=a": "",
		routes + "table.in.*.lakemill.transform.hash=email":                                     "",
		routes + "lakemill.route-by.max-tables=5":                                               "",

		"lakemill.transform.hash=event.email":                                "you may mean email",
		"lakemill.transform.drop=batch.card lakemill.transform.unnest=batch": "you may mean card",
		"lakemill.transform.drop=after.card lakemill.source.format=debezium": "you may mean card",
		"lakemill.transform.drop=event,events.a,after.card":                  "",
		"lakemill.route-by.max-tables=5":                                     "there is no lakemill.route-by",
		"table.a.b.lakemill.transform.hash-generation=2":                     "there is no lakemill.transform.hash",
	} {
		notices, err := settings.Check(settingstest.Entries(t, words))
		require.NoError(t, err)
		if notice == "" {
			require.Empty(t, notices, words)
		}
		require.Contains(t, strings.Join(notices, "\n"), notice, words)
	}
}
