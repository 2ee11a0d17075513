// Package advice words the commands that hints give, so that a user can paste them into a shell. A hint puts its command
// last, after a colon. A word in capitals stands for what only the user can choose, and the hint says so.
package advice

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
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

// Command is a command with its flags, such as "optimize --full", for one table. Further arguments follow the table's name.
func Command(command string, table events.Table, arguments ...string) string {
	arguments = append([]string{string(table)}, arguments...)
	words := []string{"lakemill", command}
	if slices.ContainsFunc(arguments, func(argument string) bool { return strings.HasPrefix(argument, "-") }) {
		words = append(words, "--") // what follows is no flag
	}
	for _, argument := range arguments {
		words = append(words, Word(argument))
	}
	return strings.Join(words, " ")
}

// CommandsIn returns those of a hint: the ones between backquotes, and the one that ends it. Give it nothing but a hint. An error
// or a notice can quote an event, whose text could pose as a command.
func CommandsIn(hint string) (commands []string) {
	prose, last, hasLast := strings.Cut(hint, ": lakemill ")
	for _, quoted := range backquoted.FindAllStringSubmatch(prose, -1) {
		commands = append(commands, quoted[1])
	}
	if hasLast && startsWithCommand.MatchString(last) {
		commands = append(commands, "lakemill "+last)
	}
	return commands
}

var (
	backquoted = regexp.MustCompile("`(lakemill [^`]+)`")
	// startsWithCommand tells a command from a sentence about lakemill.
	startsWithCommand = regexp.MustCompile(`^(accept-gap|config|drop|optimize|rejects|resume|resync|retype|verify) `)
)

// unnamed is an error that settings mend, from code that does not know the name of its table.
type unnamed struct {
	error
	lead        string
	assignments []string
}

func (e *unnamed) Unwrap() error { return e.error }

// Setting makes err permanent, with the hint that some settings mend it. lead says what they do. For turns them into a command.
func Setting(err error, lead string, assignments ...string) error {
	hint := lead + ", with " + strings.Join(assignments, " and ")
	return fault.New(fault.Permanent, &unnamed{error: err, lead: lead, assignments: assignments}, hint)
}

// For gives an error from Setting the command for a table as its hint. It returns any other error as it is.
func For(table events.Table, err error) error {
	mendable, ok := errors.AsType[*unnamed](err)
	if !ok {
		return err
	}
	return fault.New(fault.ClassOf(err), err, mendable.lead+": "+Set(table, mendable.assignments...))
}

var plainWord = regexp.MustCompile(`^\w[\w.,=-]*$`)

// Word keeps text, such as a column's name that came from events, one word of a command.
func Word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
