package fault

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
)

// panics is the one record of the panics that the process has recovered from. It belongs to the process, and is not
// passed in, so that a caller that drops a guarded error cannot hide the panic.
var panics struct {
	count atomic.Int64
	log   atomic.Pointer[slog.Logger]
}

// LogPanicsTo sets where recovered panics are logged. Until it is called, they go to slog's default logger.
func LogPanicsTo(log *slog.Logger) { panics.log.Store(log) }

// Panics returns how many panics the process has recovered from.
func Panics() int64 { return panics.count.Load() }

// Panic is a recovered panic.
type Panic struct {
	Value any
	Stack string
}

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// Guard runs work, and turns its panic into a permanent error, so that a bug in one table's work stops no other table.
// The panic is logged with its stack, and counted, whatever the caller does with the error.
func Guard(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Recovered(value)
		}
	}()
	return work()
}

// Recovered logs and counts the value that recover returned, and makes Guard's error of it.
// Call it in the deferred function, where the stack is still that of the panic.
func Recovered(value any) error {
	recovered := &Panic{Value: value, Stack: string(debug.Stack())}
	panics.count.Add(1)
	log := panics.log.Load()
	if log == nil {
		log = slog.Default()
	}
	log.Error("recovered from a panic", "error", recovered.Error(), "stack", recovered.Stack)
	return New(Permanent, recovered, "this is a bug in lakemill: report it with the stack from the log")
}
