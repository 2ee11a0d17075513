package task

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

func TestRequestsKeepTheSubjectsAndBodiesOfEarlierReleases(t *testing.T) {
	for _, c := range []struct {
		task          Task
		subject, body string
	}{
		{Optimize{}, "lakemill.request.optimize.a.b", `{"id":"1"}`},
		{Optimize{Full: true, DryRun: true}, "lakemill.request.optimize.a.b", `{"id":"1","full":true,"dryRun":true}`},
		{Replay{}, "lakemill.request.order.a.b", `{"id":"1"}`},
		{Retype{Column: "zip", Type: "string"}, "lakemill.request.order.a.b", `{"id":"1","column":"zip","type":"string"}`},
	} {
		request := Request{ID: "1", Task: c.task}
		require.Equal(t, c.subject, request.Subject("a.b"))
		body, err := json.Marshal(request)
		require.NoError(t, err)
		require.JSONEq(t, c.body, string(body))

		parsed, err := ParseRequest(c.subject, []byte(c.body))
		require.NoError(t, err)
		require.Equal(t, request, parsed)
		table, err := TableOf(c.subject)
		require.NoError(t, err)
		require.EqualValues(t, "a.b", table)
	}
}

// trial is a kind of task that a later release might add.
type trial struct {
	Where string `json:"where"`
}

func (trial) Kind() string { return "trial" }

func (trial) Run(context.Context, Table, *Progress) error { return nil }

func TestANewKindIsRefusedUntilItIsRegistered(t *testing.T) {
	request := Request{ID: "1", Task: trial{Where: "id = 1"}}
	body, err := json.Marshal(request)
	require.NoError(t, err)
	_, err = ParseRequest(request.Subject("a.b"), body)
	require.ErrorContains(t, err, `does not know the task "trial"`)
	require.Equal(t, fault.Permanent, fault.ClassOf(err))

	before := kinds
	defer func() { kinds = before }()
	kinds = append(kinds, trial{})
	parsed, err := ParseRequest(request.Subject("a.b"), body)
	require.NoError(t, err)
	require.Equal(t, request, parsed)
	table, err := TableOf(request.Subject("a.b"))
	require.NoError(t, err)
	require.EqualValues(t, "a.b", table)
}

func TestANewKindDoesNotReachAWriterThatWouldTakeItForAReplay(t *testing.T) {
	const olderWritersSubscription = "lakemill.request.order.*.*"
	to := Request{Task: trial{}}.Subject("a.b")
	require.False(t, subject.Matches(olderWritersSubscription, to))
	require.True(t, subject.Matches(WriterSubjects, to))
}

func TestABodyWithUnknownArgumentsIsNoReplay(t *testing.T) {
	_, err := ParseRequest("lakemill.request.order.a.b", []byte(`{"id":"1","where":"id = 1"}`))
	require.ErrorContains(t, err, `unknown field "where"`)
}

func TestABodyMaySpellOutTheArgumentsThatItDoesNotUse(t *testing.T) {
	body := []byte(`{"id": "1", "full": false, "dryRun": false, "column": "", "type": ""}`)
	for to, want := range map[string]Task{"lakemill.request.order.a.b": Replay{}, "lakemill.request.optimize.a.b": Optimize{}} {
		request, err := ParseRequest(to, body)
		require.NoError(t, err)
		require.Equal(t, want, request.Task)
	}
}

func TestAWriterTakesOnlyItsOwnTasks(t *testing.T) {
	_, err := ParseRequest("lakemill.request.order.a.b.optimize", nil)
	require.ErrorContains(t, err, `table-writer does not run the task "optimize"`)
	require.False(t, subject.Matches(WriterSubjects, "lakemill.request.order.a"), "a subject with no namespace names no table")
}
