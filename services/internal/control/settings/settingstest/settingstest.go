// Package settingstest gives tests their settings and their tables of cases.
package settingstest

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
)

// Entries normalizes KEY=VALUE words.
func Entries(t testing.TB, words string) []settings.Entry {
	var written []settings.Entry
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		written = append(written, settings.Entry{Key: key, Value: value, Source: "test"})
	}
	entries, ignored, err := settings.Normalize(written)
	require.NoError(t, err)
	require.Empty(t, ignored)
	return entries
}

// Resolve gives the settings of the table a.b.
func Resolve(t testing.TB, words string) *settings.Resolved {
	resolved, err := settings.Resolve(Entries(t, words), "a.b")
	require.NoError(t, err)
	return resolved
}

// Cases reads a file of testdata/cases, without its heading.
func Cases(t testing.TB, name string) (rows [][]string) {
	_, here, _, _ := runtime.Caller(0)
	data, err := os.ReadFile(filepath.Join(filepath.Dir(here), "..", "..", "..", "..", "..", "testdata", "cases", name))
	require.NoError(t, err)
	for line := range strings.Lines(string(data)) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	require.Greater(t, len(rows), 10)
	return rows[1:]
}
