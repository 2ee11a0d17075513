// Package send has the commands that send events to tables and follow what becomes of them.
package send

import (
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/lakemill/cli/access"
)

// Commands are the package's commands.
func Commands(a *access.Flags) []*cobra.Command {
	return []*cobra.Command{publishCommand(a), flushCommand(a), waitCommand(a), watchCommand(a)}
}
