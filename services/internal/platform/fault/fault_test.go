package fault_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func TestAnErrorThatNobodyClassedIsPassing(t *testing.T) {
	assert.Equal(t, fault.Retryable, fault.ClassOf(io.EOF))
	assert.Equal(t, "EOF", fault.Describe(io.EOF))
}

func TestTheOutermostClassAndHintCountAndTheCauseStays(t *testing.T) {
	inner := fault.Permanentf("inner hint", "read: %w", io.EOF)
	assert.Equal(t, fault.Permanent, fault.ClassOf(inner))
	err := fmt.Errorf("commit: %w", fault.New(fault.Unknown, inner, "outer hint"))
	assert.Equal(t, fault.Unknown, fault.ClassOf(err))
	assert.Equal(t, "commit: read: EOF; outer hint", fault.Describe(err))
	assert.ErrorIs(t, err, io.EOF)
}

func TestTheFirstStageStays(t *testing.T) {
	assert.Equal(t, "decode", fault.Stage(fault.At("commit", fault.At("decode", io.EOF))))
	assert.NoError(t, fault.At("commit", nil))
}

func TestGuardTurnsAPanicIntoALastingErrorWithItsStack(t *testing.T) {
	assert.Equal(t, io.EOF, fault.Guard(func() error { return io.EOF }))
	err := fault.Guard(func() error { panic("boom") })
	assert.Equal(t, fault.Permanent, fault.ClassOf(err))
	recovered, ok := errors.AsType[*fault.Panic](err)
	require.True(t, ok)
	assert.Equal(t, "boom", recovered.Value)
	assert.Contains(t, recovered.Stack, t.Name())
}
