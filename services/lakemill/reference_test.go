package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

const referenceIntro = "# Commands\n\n" +
	"`make docs` writes this page from the binary. `lakemill COMMAND --help` also has examples.\n\n" +
	"Every flag has a variable: `--http-port` is `LAKEMILL_HTTP_PORT`. " +
	"The exit status is 0 when done, 1 after a failure, 2 for a wrong call or wrong settings, 3 if the job is halted, " +
	"and 4 if the [changes](changes.md) that were asked for are gone.\n"

// asMarkdown keeps a help text from being read as HTML, or as the end of a table's cell.
var asMarkdown = strings.NewReplacer("<", "&lt;", ">", "&gt;", "|", `\|`, "*", `\*`).Replace

// commonService has only the flags that every service has.
const commonService = "table-writer"

// referenceWriter builds the page. It describes the flags that services share only under `up`.
type referenceWriter struct {
	strings.Builder
	// ofUp and ofService are the rows of the flags of `up` and of commonService, once those are written.
	ofUp, ofService []flagRow
}

type flagRow struct{ name, text string }

func referencePage() string {
	root := newRoot()
	commands := slices.Clone(root.Commands())
	for _, first := range []string{commonService, "up"} {
		at := slices.IndexFunc(commands, func(cmd *cobra.Command) bool { return cmd.Name() == first })
		commands = slices.Concat(commands[at:at+1], commands[:at], commands[at+1:])
	}

	w := &referenceWriter{}
	w.WriteString(referenceIntro)
	for _, group := range root.Groups() {
		fmt.Fprintf(w, "\n## %s\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range commands {
			if cmd.GroupID == group.ID {
				w.command(cmd)
			}
		}
	}
	w.WriteString("\n## Flags of every command\n")
	w.table(rowsOf(root.PersistentFlags()))
	return w.String()
}

func (w *referenceWriter) command(cmd *cobra.Command) {
	if cmd.HasSubCommands() {
		for _, child := range cmd.Commands() {
			w.command(child)
		}
		return
	}
	name := strings.TrimPrefix(cmd.CommandPath(), "lakemill ")
	usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	fmt.Fprintf(w, "\n### %s\n\n`%s`\n\n%s\n", name, usage, asMarkdown(cmp.Or(cmd.Long, cmd.Short)))

	all := rowsOf(cmd.LocalFlags())
	rows := all
	if cmd.Flags().Lookup("memory") != nil && w.ofService != nil {
		fmt.Fprintf(w, "It has the flags of [`%s`](#%[1]s).\n", commonService)
		rows = without(rows, w.ofService)
	}
	w.table(without(rows, w.ofUp))
	var names []string
	for _, row := range rows {
		if slices.Contains(w.ofUp, row) {
			names = append(names, "`--"+row.name+"`")
		}
	}
	if len(names) > 0 {
		fmt.Fprintf(w, "\nAs for [`up`](#up): %s.\n", strings.Join(names, ", "))
	}

	switch name {
	case "up":
		w.ofUp = all
	case commonService:
		w.ofService = all
	}
}

func without(rows, others []flagRow) []flagRow {
	return slices.DeleteFunc(slices.Clone(rows), func(row flagRow) bool { return slices.Contains(others, row) })
}

func (w *referenceWriter) table(rows []flagRow) {
	if len(rows) > 0 {
		w.WriteString("\n| flag | default | meaning |\n| --- | --- | --- |\n")
	}
	for _, row := range rows {
		w.WriteString(row.text)
	}
}

func rowsOf(flags *pflag.FlagSet) (rows []flagRow) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		argument, meaning := pflag.UnquoteUsage(flag)
		usage := strings.TrimSpace("--" + flag.Name + " " + argument)
		rows = append(rows, flagRow{flag.Name, fmt.Sprintf("| `%s` | %s | %s |\n", usage, shownDefault(flag), asMarkdown(meaning))})
	})
	return rows
}

// shownDefault is the same on every machine.
func shownDefault(flag *pflag.Flag) string {
	switch flag.DefValue {
	case "", "0", "0s", "-1", "false", "[]":
		return ""
	case filepath.Join(os.TempDir(), fmt.Sprint("lakemill-", os.Getuid())):
		return "`$TMPDIR/lakemill-$UID`"
	}
	return "`" + flag.DefValue + "`"
}

func TestReferencePageIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	if os.Getenv("UPDATE_DOCS") != "" {
		require.NoError(t, os.WriteFile(path, []byte(referencePage()), 0o644))
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, referencePage(), string(stored), "run make docs")
}
