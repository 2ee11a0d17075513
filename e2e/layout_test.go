package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/lakemill/lakemill/"

// layers are the folders of services/internal. Each may import only itself and those after it.
var layers = []string{"control", "ingest", "table", "iceberg", "platform"}

// dependencies returns all that each package imports, directly or not. The module's own paths are without its name.
func dependencies(t *testing.T) map[string][]string {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "../...").Output()
	require.NoError(t, err)
	all := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		paths := strings.Fields(line)
		all[paths[0]] = paths[1:]
	}
	return all
}

func TestImportsPointDown(t *testing.T) {
	for path, imported := range dependencies(t) {
		own := strings.Split(strings.TrimPrefix(path, "./"), "/")
		for _, dependency := range imported {
			if own[0] == "pkg" {
				require.NotRegexp(t, "iceberg|parquet|nats-server|minio", dependency, "the public packages stay light")
			}
			inside, ours := strings.CutPrefix(dependency, "./")
			if !ours {
				continue
			}
			other := strings.Split(inside, "/")
			allowed := other[0] == "events" || other[0] == "pkg" && own[0] != "events" ||
				own[0] == "services" && (other[1] == "internal" || other[1] == own[1] || own[1] == "lakemill")
			require.True(t, allowed, "%s imports %s", path, dependency)
		}
	}
}

// layerOf returns the folder of services/internal that a package is in, or "".
func layerOf(path string) string {
	inside, shared := strings.CutPrefix(path, "./services/internal/")
	if !shared {
		return ""
	}
	layer, _, _ := strings.Cut(inside, "/")
	return layer
}

func TestSharedCodeKeepsToItsLayers(t *testing.T) {
	seen := map[string]bool{}
	for path, imported := range dependencies(t) {
		layer := layerOf(path)
		if layer == "" {
			continue
		}
		seen[layer] = true
		require.Contains(t, layers, layer, "%s is in no layer", path)
		above := layers[:slices.Index(layers, layer)]
		for _, dependency := range imported {
			require.NotContains(t, above, layerOf(dependency), "%s imports %s", path, dependency)
			if layer == "table" || layer == "iceberg" {
				require.NotRegexp(t, "nats-io|platform/(bus|subject)", dependency, "%s must know nothing of NATS", path)
			}
		}
	}
	require.Len(t, seen, len(layers))
}
