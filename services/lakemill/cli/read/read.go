// Package read has the commands that look into tables.
package read

import (
	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/lakemill/cli/access"
)

// Commands are the package's commands.
func Commands(a *access.Flags) []*cobra.Command {
	return []*cobra.Command{
		tablesCommand(a),
		describeCommand(a),
		logCommand(a),
		scanCommand(a),
		changesCommand(a),
		rejectsCommand(a),
		verifyCommand(a),
		auditCommand(a),
	}
}
