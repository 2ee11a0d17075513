// Package fault classes errors by what the caller should do about them, and carries the advice that
// a user needs with them.
package fault

import (
	"errors"
	"fmt"
)

// Class says whether trying again can help.
type Class int

const (
	// Retryable errors may go away by themselves. An error that nobody classed counts as retryable.
	Retryable Class = iota
	// Permanent errors stay until someone changes something.
	Permanent
	// Unknown means that a write may or may not have happened. Nothing it names may be deleted.
	Unknown
)

type classed struct {
	error
	class Class
	hint  string
}

func (e *classed) Unwrap() error { return e.error }

// New gives err a class, and a hint that says what to do.
func New(class Class, err error, hint string) error {
	return &classed{error: err, class: class, hint: hint}
}

// Permanentf makes a permanent error. The hint says what to do about it.
func Permanentf(hint, format string, args ...any) error {
	return New(Permanent, fmt.Errorf(format, args...), hint)
}

// ClassOf returns the outermost class in err's chain.
func ClassOf(err error) Class {
	if c, ok := errors.AsType[*classed](err); ok {
		return c.class
	}
	return Retryable
}

// Hint returns the outermost hint in err's chain, or "".
func Hint(err error) string {
	if c, ok := errors.AsType[*classed](err); ok {
		return c.hint
	}
	return ""
}

// Describe is the error followed by its hint.
func Describe(err error) string {
	if hint := Hint(err); hint != "" {
		return err.Error() + "; " + hint
	}
	return err.Error()
}

type staged struct {
	error
	stage string
}

func (e *staged) Unwrap() error { return e.error }

// At records the step of the work at which err arose. An earlier record stays.
func At(stage string, err error) error {
	if err == nil || Stage(err) != "" {
		return err
	}
	return &staged{error: err, stage: stage}
}

// Stage returns what At recorded, or "".
func Stage(err error) string {
	if s, ok := errors.AsType[*staged](err); ok {
		return s.stage
	}
	return ""
}
