package settings

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func referencePage() string {
	var page strings.Builder
	page.WriteString("# Settings\n\n<!-- Made from the registry by `make docs`. -->\n\n" +
		"A key applies to every table, `table.<ns>.*.<key>` to those of a [namespace](config-resolver.md#namespaces), " +
		"and `table.<ns>.<name>.<key>` to one. No key is needed to start.\n" +
		"[config-resolver](config-resolver.md) has the file format, the two adjustment rules, and how to change settings while running.\n")
	cell := strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace
	for _, section := range Registry() {
		fmt.Fprintf(&page, "\n## %s\n\n| key | default | values | effect |\n| --- | --- | --- | --- |\n", section.Title)
		for _, key := range section.Keys {
			names, value, doc := "`"+key.Name+"`", "", key.Doc
			for _, alias := range key.Aliases {
				names += "<br>or `" + alias + "`"
			}
			if key.Default != "" {
				value = "`" + key.Default + "`"
			}
			if key.Job {
				doc += " For the whole job."
			}
			fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", names, value, cell(key.Allowed), doc)
		}
	}
	return page.String()
}

func TestReferencePageIsCurrent(t *testing.T) {
	const path = "../../../../docs/settings.md"
	if os.Getenv("UPDATE_DOCS") != "" {
		require.NoError(t, os.WriteFile(path, []byte(referencePage()), 0o644))
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, referencePage(), string(stored), "run make docs")
}
