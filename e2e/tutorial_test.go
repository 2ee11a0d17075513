//go:build interop

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// tutorialStep is a shell block, and the text block that follows it, if one does.
type tutorialStep struct{ commands, shown string }

func tutorialSteps(page string) (steps []tutorialStep) {
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")
	for _, found := range blocks.FindAllStringSubmatch(page, -1) {
		steps = append(steps, tutorialStep{commands: found[1], shown: found[2]})
	}
	return steps
}

// pattern matches output that has what is shown, with any spacing, and with anything in place of an ellipsis.
func (s tutorialStep) pattern() string {
	quoted := regexp.QuoteMeta(strings.Join(strings.Fields(s.shown), " "))
	return "(?s)" + strings.NewReplacer(" … ", ".*", "…", ".*", " ", `\s+`).Replace(quoted)
}

func TestInteropTheTutorial(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/tutorial.md")
	require.NoError(t, err)
	natsPort, httpPort := freePort(t), freePort(t)
	ports := strings.NewReplacer(":9000", ":"+freePort(t), ":9001", ":"+freePort(t), ":8181", ":"+httpPort)
	steps := tutorialSteps(ports.Replace(string(page)))

	// Like a user's terminal, the shell goes on after a command that fails. Each step must end well all the same.
	const stepEnd = "the step has ended\n"
	script := "set +e\n"
	for _, step := range steps {
		script += step.commands + "[ $? = 0 ] || exit 1\necho " + stepEnd
	}
	// An embedded bus starts only if LAKEMILL_NATS is not set.
	script = strings.Replace(script, "lakemill up ", "env -u LAKEMILL_NATS lakemill up ", 1)

	path := filepath.Dir(binary) + ":" + tool(t, "pyiceberg/bin") + ":" + tool(t, "bin")
	dir := t.TempDir()
	terminal := shell(t, dir, script, "PATH="+path+":"+os.Getenv("PATH"), "HOME="+dir,
		"LAKEMILL_NATS=nats://127.0.0.1:"+natsPort, "LAKEMILL_NATS_PORT="+natsPort, "LAKEMILL_HTTP_PORT="+httpPort)
	outputs := strings.Split(terminal.succeeds(), stepEnd)
	require.Len(t, outputs, len(steps)+1)
	for i, step := range steps {
		require.Regexp(t, step.pattern(), outputs[i], step.commands)
	}
}
