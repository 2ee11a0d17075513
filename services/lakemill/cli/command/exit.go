package command

import (
	"errors"
	"fmt"

	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/changes"
)

// The exit statuses.
const (
	ExitFailed = 1
	exitUsage  = 2
	ExitHalted = 3
	exitGone   = 4
)

// usageError is a wrong call.
type usageError struct{ error }

// WrongCall marks an error as the caller's, so that the process exits with status 2.
func WrongCall(err error) error { return usageError{err} }

// Usagef makes the error for a wrong call.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// QuietExit ends with a status, after the command has said why.
type QuietExit int

func (q QuietExit) Error() string { return fmt.Sprintf("exit status %d", int(q)) }

// ExitStatus is the status with which an error ends the process.
func ExitStatus(err error) int {
	_, isWrongCall := errors.AsType[usageError](err)
	switch {
	case errors.Is(err, job.ErrHalted), errors.Is(err, client.ErrHalted):
		return ExitHalted
	case errors.Is(err, changes.ErrGone):
		return exitGone
	case isWrongCall, errors.Is(err, settings.ErrInvalid), errors.Is(err, store.ErrBadLocation):
		return exitUsage
	}
	return ExitFailed
}
