package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportsPointDown(t *testing.T) {
	const module = "github.com/lakemill/lakemill/"
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "../...").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		own := strings.Split(strings.TrimPrefix(paths[0], module), "/")
		for _, dependency := range paths[1:] {
			if own[0] == "pkg" {
				require.NotRegexp(t, "iceberg|parquet|nats-server|minio", dependency, "the public packages stay light")
			}
			inside, ours := strings.CutPrefix(dependency, module)
			if !ours {
				continue
			}
			other := strings.Split(inside, "/")
			allowed := other[0] == "events" || other[0] == "pkg" && own[0] != "events" ||
				own[0] == "services" && (other[1] == "internal" || other[1] == own[1] || own[1] == "lakemill")
			require.True(t, allowed, "%s imports %s", paths[0], dependency)
		}
	}
}
