// Package serve has the commands that run services: `up`, and one for each service by itself. Beside them are
// `healthcheck`, which asks such a process, and `drop-slot`, which shares the flags of postgres-source.
package serve

import (
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/lakemill/cli/access"
)

// Commands are the package's commands.
func Commands(a *access.Flags) []*cobra.Command {
	return append([]*cobra.Command{upCommand(a), dropSlotCommand(a), healthcheckCommand(a)}, serviceCommands(a)...)
}
