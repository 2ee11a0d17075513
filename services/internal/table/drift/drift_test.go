package drift_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/table/drift"
)

var day = time.Date(2026, 3, 4, 0, 0, 0, 0, time.UTC)

func TestAWarningEndsWhenItIsOldOrTakenBack(t *testing.T) {
	source := drift.Source{Unfollowed: map[string]string{"id": "stays"}}
	state := drift.State{}.After(&drift.Update{Source: source, Warnings: map[string]string{"a": "first", "b": "second"}}, day)
	require.Equal(t, []string{"stays", "2026-03-04: first", "2026-03-04: second"}, state.After(nil, day).Notices(day))
	require.Equal(t, []string{"stays"}, state.Notices(day.Add(drift.WarningLife)))

	state = state.After(&drift.Update{Warnings: map[string]string{"a": ""}}, day)
	require.Equal(t, []string{"2026-03-04: second"}, state.Notices(day))
}

func TestOnlyTheNewestWarningsAreKept(t *testing.T) {
	var state drift.State
	for i := range 100 {
		state = state.After(&drift.Update{Warnings: map[string]string{fmt.Sprint(i): fmt.Sprint(i)}}, day)
	}
	require.Len(t, state.Warnings, 20)
	require.Equal(t, "80", state.Warnings[0].Text)
}
