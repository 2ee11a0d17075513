package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	j := bareJob(t)
	commands := 0
	var visit func(words ...string)
	visit = func(words ...string) {
		help := j.run(append(words, "--help")...)
		require.Contains(t, help, "Examples:\n  lakemill "+strings.Join(words, " "))
		commands++
		if !strings.Contains(help, "[command]") {
			return
		}
		for line := range strings.Lines(j.run(slices.Concat([]string{"__complete"}, words, []string{""})...)) {
			if name, _, ok := strings.Cut(line, "\t"); ok && name != "help" && name != "completion" {
				visit(append(slices.Clone(words), name)...)
			}
		}
	}
	visit()
	require.Greater(t, commands, 25)
	require.Regexp(t, `^lakemill version \d+\.\d+\.\d+`, j.run("--version"))
	for _, shell := range []string{"bash", "zsh", "fish"} {
		require.Contains(t, j.run("completion", shell), "__complete")
	}
}

func TestCommandsHelpWithNames(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.write.format=avro", "self-optimizing.enabled=false")
	j.commit("shop.orders", `{"id":1,"to":{"city":"Oslo","zip":150},"note":"x"}`)
	first := j.describe("shop.orders").SnapshotID
	j.commit("shop.orders", `{"id":2}`)
	for _, command := range []string{"scan", "describe", "log", "verify", "optimize", "flush", "rejects list", "rejects replay"} {
		j.fails(1, append(strings.Fields(command), "shop.odrers"), "did you mean shop.orders?")
		require.Contains(t, j.run(slices.Concat([]string{"__complete"}, strings.Fields(command), []string{"sh"})...), "shop.orders\n")
	}
	require.Contains(t, j.try("config", "explain", "orders").stderr, "did you mean shop.orders?")
	require.Contains(t, j.run("__complete", "config", "set", "lakemill.c"), "lakemill.commit.interval\n")
	require.NotContains(t, j.run("status"), "\x1b")

	for range 2 {
		require.Equal(t, `{"to":{"zip":150},"id":1}`+"\n", j.run("scan", "shop.orders", "--json", "--columns", "to.zip,ID", "--limit", "1"))
		require.Equal(t, "note,id\nx,1\n", j.run("scan", "shop.orders", "--format", "csv", "--columns", "note,id", "--snapshot", first))
		require.Equal(t, `{"id":1}`+"\n", j.run("scan", "shop.orders", "--json", "--columns", "id", "--added", first))
		j.run("optimize", "shop.orders")
	}
	j.fails(2, []string{"scan", "shop.orders", "--columns", "nope"}, `no column "nope"`)
}
