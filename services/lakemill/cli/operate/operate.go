// Package operate has the commands that show and change how the job runs.
package operate

import (
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/lakemill/cli/access"
)

// Commands are the package's commands.
func Commands(a *access.Flags) []*cobra.Command {
	return []*cobra.Command{
		statusCommand(a),
		configCommand(a),
		optimizeCommand(a),
		retypeCommand(a),
		resyncCommand(a),
		dropCommand(a),
		deleteCommand(a),
		relocateCommand(a),
		rewindCommand(a),
		pauseCommand(a),
		eraseCommand(a),
		resumeCommand(a),
		acceptGapCommand(a),
	}
}
