package configresolver

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

func TestWhoseWordIsTheLatest(t *testing.T) {
	for steps, want := range map[string]string{
		"start a=1; set a=2; start a=1":                 "a=2",
		"start a=1; set a=2; start a=1 b=1":             "a=2 b=1",
		"start a=1; set a=2; start a=3":                 "a=3",
		"start a=1; set a=2; start":                     "a=2",
		"start a=1 b=1; start b=1":                      "b=1",
		"start a=1; unset a=; start a=1":                "",
		"start a=1; set a=2; apply a=1":                 "a=1",
		"start a=1 b=1; set c=1; apply a=2":             "a=2 c=1",
		"start a=1 b=1; apply a=2; start a=1 b=1":       "a=2",
		"start a=1; set a=2; start a=3; set a=4; start": "a=4",
	} {
		d := &document{}
		for step := range strings.SplitSeq(steps, ";") {
			words := strings.Fields(step)
			var entries []settings.Entry
			for _, word := range words[1:] {
				key, value, _ := strings.Cut(word, "=")
				entries = append(entries, settings.Entry{Key: key, Value: value, Source: map[bool]string{true: settings.SetByCommand, false: "f:1"}[words[0] == "set"]})
			}
			if words[0] == "start" {
				d = d.started(entries, false)
			} else {
				d = d.changed(config.Action(words[0]), entries)
			}
		}
		var got []string
		for _, entry := range d.Entries {
			got = append(got, entry.Key+"="+entry.Value)
		}
		slices.Sort(got)
		require.Equal(t, want, strings.Join(got, " "), steps)
	}
}

func TestAnUpgradeDoesNotBeginToExpireData(t *testing.T) {
	known := settingstest.Entries(t, "lakemill.shards=1")
	file := settingstest.Entries(t, "lakemill.shards=1 data-expire.enabled=true data-expire.field=ts data-expire.retention-time=1d")
	d := (&document{Entries: known, Started: known}).started(file, false).started(file, false)
	require.Equal(t, known, d.Entries)
	require.Len(t, overriddenLines(file, d.Entries), 3)
	require.ElementsMatch(t, file, d.changed(config.Apply, file).Entries)
}

func TestAnUpgradeLeavesTheKeysThatWereIgnoredOutOfForce(t *testing.T) {
	const key = "hoodie.datasource.write.recordkey.field=id"
	const hudi = key + " hoodie.datasource.write.operation=insert hoodie.streamer.transformer.sql=x"
	file := settingstest.Entries(t, hudi)
	require.Equal(t, file, (&document{}).started(file, false).Entries, "a new job takes them")

	known := settingstest.Entries(t, key)
	d := &document{Entries: known, Started: known}
	d = d.changed(config.Unset, nil)
	for range 2 {
		d = d.started(file, false)
		require.Equal(t, known, d.Entries)
		notices := overriddenLines(file, d.Entries)
		require.Len(t, notices, 2)
		require.Contains(t, notices[0], "operation can change the rows, and is not in force")
	}

	require.ElementsMatch(t, file, d.changed(config.Apply, file).Entries)
	edited := settingstest.Entries(t, key+" hoodie.datasource.write.operation=bulk_insert")
	require.Equal(t, edited, d.started(edited, false).Entries)
}
