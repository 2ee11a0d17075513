package hooks_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// ask runs the hooks of a commit that replaces the id 1 with 5 and 7. A stand-in for hook-runner gives the verdict.
func ask(t *testing.T, verdict hooks.Verdict) (calls chan hooks.Call, tags map[string]string, err error) {
	b := bustest.Connect(t, bustest.Server(t))
	reply, err := json.Marshal(verdict)
	require.NoError(t, err)
	calls = make(chan hooks.Call, 1)
	_, err = b.Conn.Subscribe(hooks.Subject, func(m *nats.Msg) {
		var call hooks.Call
		assert.NoError(t, json.Unmarshal(m.Data, &call))
		calls <- call
		assert.NoError(t, m.Respond(reply))
	})
	require.NoError(t, err)

	table := committest.Open(t, storetest.Dir(t))
	replaced := table.Append(1)
	table.Append(2)
	change := table.Stage(5, 7)
	change.Remove = []string{replaced}
	defer change.Write.End(t.Context())
	var s settings.Table
	s.PreHooks = []settings.Hook{{Name: "audit", Timeout: time.Minute}}
	policy := hooks.Policy(service.Env{Bus: b, Locks: new(lock.Providers)}, &s)
	tags, err = policy.Hooks(t.Context(), table.Newest(), change)
	return calls, tags, err
}

func TestHooksAreToldOfTheCommitsFilesAndGiveItTags(t *testing.T) {
	calls, tags, err := ask(t, hooks.Verdict{Tags: map[string]string{"checked": "yes"}})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"checked": "yes"}, tags)
	var files []string
	for _, action := range (<-calls).Request.Actions {
		id := action.Columns["id"]
		files = append(files, action.Action+" "+string(id.Min)+" to "+string(id.Max))
	}
	assert.Equal(t, []string{"add 5 to 7", "remove 1 to 1"}, files)
}

func TestAVetoIsALastingErrorThatNamesTheWayOut(t *testing.T) {
	veto := &hooks.Veto{Hook: "audit", Reason: "too few rows"}
	_, _, err := ask(t, hooks.Verdict{Veto: veto})
	got, _ := errors.AsType[*hooks.Veto](err)
	assert.Equal(t, veto, got)
	assert.Equal(t, fault.Permanent, fault.ClassOf(err))
	assert.Contains(t, fault.Hint(err), "lakemill.hook.audit.on-veto")
}
