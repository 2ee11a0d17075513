// Package advice words the commands that hints give, so that a user can paste them into a shell. A hint puts its command
// last, after a colon.
package advice

import (
	"regexp"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// Set is the command that gives one table settings, each as KEY=VALUE. It changes no other table, and wins over the values
// of the table's namespace and of the job.
func Set(table events.Table, assignments ...string) string {
	command := "lakemill config set"
	for _, assignment := range assignments {
		command += " " + Word("table."+string(table)+"."+assignment)
	}
	return command
}

var plainWord = regexp.MustCompile(`^\w[\w.,=-]*$`)

// Word keeps text, such as a column's name that came from events, one word of a command.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
