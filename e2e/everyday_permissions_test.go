//go:build interop

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInteropOnlyAnOperatorMayPauseAndDrop(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t)
	services := b.startServices(deployedServices[:2])
	operator := b.as("operator")
	publisher := b.as("publisher")
	path := publisher.file("events.jsonl", numbered(0, 3)...)
	publisher.run("publish", "a.t", path, "--once")
	require.Equal(t, published{Skipped: 3}, publisher.publishOnce(path))
	operator.run("pause", "a.t")
	operator.run("resume", "a.t")
	operator.run("drop", "a.t", "--purge", "--yes")
	b.requireNoViolation(services...)

	for _, subject := range []string{"lakemill.request.order.a.t.drop", "lakemill.request.order.a.t.pause"} {
		require.NoError(t, publisher.conn.Publish(subject, []byte("{}")))
		b.says(fmt.Sprintf("Publish Violation - Subject %q", subject))
	}
}
