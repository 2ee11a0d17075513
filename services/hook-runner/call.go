package hookrunner

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/check"
	"github.com/lakemill/lakemill/services/internal/control/hooks"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// maxOutput is as much of a hook's output as is read.
const maxOutput = 1 << 20

// refusal is what a hook said when it refused.
type refusal string

func (r refusal) Error() string { return string(r) }

// oneLine makes a hook's own words fit an error message.
func oneLine(text []byte) string {
	const longest = 1000
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(text[:min(len(text), longest)]), "")), " ")
}

// call runs one hook. After a commit, event is that commit's.
func (r *runner) call(
	ctx context.Context, hook settings.Hook, request events.HookRequest, event *events.Commit,
) (map[string]string, error) {
	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, hook.Timeout)
	defer cancel()
	output, err := r.dispatch(limited, hook, request, event)
	r.seconds.WithLabelValues(strings.ToValidUTF8(hook.Name, ""), request.Phase).Observe(time.Since(began).Seconds())
	var tags map[string]string
	if err == nil && event == nil {
		tags, err = parseTags(output)
	}
	reason, refused := errors.AsType[refusal](err)
	switch {
	case err == nil:
		return tags, nil
	case ctx.Err() != nil:
		return nil, fault.New(fault.Retryable, fmt.Errorf("hook-runner stopped while hook %q ran", hook.Name), "check that hook-runner is up")
	case limited.Err() != nil:
		return nil, fault.New(fault.Retryable, fmt.Errorf("hook %q timed out after %s", hook.Name, hook.Timeout),
			"make it faster, or give it twice the time: "+
				advice.Set(request.Table, fmt.Sprintf("lakemill.hook.%s.timeout=%dms", hook.Name, 2*hook.Timeout.Milliseconds())))
	case refused:
		return nil, &hooks.Veto{Hook: hook.Name, Reason: cmp.Or(string(reason), "it gave no reason"), Reject: hook.RejectOnVeto}
	}
	hint := cmp.Or(fault.Hint(err), "mend the hook; it is tried again")
	return nil, fault.New(fault.ClassOf(err), fmt.Errorf("hook %q failed: %w", hook.Name, err), hint)
}

// parseTags reads a pre-commit hook's output, which is empty or a JSON object of strings.
func parseTags(output []byte) (map[string]string, error) {
	if len(bytes.TrimSpace(output)) == 0 {
		return nil, nil
	}
	malformed := func() error { return fmt.Errorf("its output is not a JSON object of strings: %.100s", oneLine(output)) }
	var read map[string]*string
	if json.Unmarshal(output, &read) != nil {
		return nil, malformed()
	}
	tags := map[string]string{}
	for key, value := range read {
		if value == nil || key == "" {
			return nil, malformed()
		}
		tags[key] = *value
	}
	return tags, nil
}

// dispatch runs a hook in the way of its kind, and returns its output.
func (r *runner) dispatch(ctx context.Context, hook settings.Hook, request events.HookRequest, event *events.Commit) ([]byte, error) {
	kind, err := hook.Kind()
	if err != nil {
		return nil, fault.New(fault.Permanent, err, "correct "+hook.Key)
	}
	if kind == settings.CheckHook {
		return r.check(ctx, hook, request)
	}
	var body []byte
	if event == nil {
		request.Actions = r.withPresignedURLs(ctx, request, hook.Timeout)
		body, err = json.Marshal(request)
	} else {
		body, err = json.Marshal(struct {
			*events.Commit
			Hook  string            `json:"hook"`
			Phase string            `json:"phase"`
			Args  map[string]string `json:"args"`
		}{event, request.Hook, request.Phase, request.Args})
	}
	switch {
	case err != nil:
		return nil, err
	case kind == settings.ExecHook:
		return r.exec(ctx, strings.TrimPrefix(hook.Run, settings.ExecPrefix), body)
	case kind == settings.WebHook:
		return r.post(ctx, hook.Run, body)
	}
	return r.ask(ctx, hook.Run, body)
}

// withPresignedURLs gives the table's files URLs that need no keys, since a hook gets none of the service's.
func (r *runner) withPresignedURLs(ctx context.Context, request events.HookRequest, lasts time.Duration) []events.Action {
	table, err := events.ParseTable(string(request.Table))
	if err != nil {
		return request.Actions
	}
	actions := slices.Clone(request.Actions)
	folder := catalog.Folder(table)
	if len(actions) > 0 && !strings.HasPrefix(actions[0].Path, r.Store.URL(folder)+"/") {
		_, _ = r.Catalog.Load(ctx, table, nil) // loading it from a REST catalog tells the store where the table lies
	}
	for i, action := range actions {
		if name, inside := strings.CutPrefix(action.Path, r.Store.URL(folder)+"/"); inside {
			actions[i].URL, _ = store.Presign(ctx, r.Store, folder+name, lasts+time.Minute) // without a URL, the hook still has the path
		}
	}
	return actions
}

// check runs the built-in hook, which refuses a commit unless its expression holds.
func (r *runner) check(ctx context.Context, hook settings.Hook, request events.HookRequest) ([]byte, error) {
	text := hook.Args["expr"]
	expression, known := r.expressions.Get(text)
	if !known {
		var err error
		expression, err = check.Compile(text)
		if err != nil {
			return nil, fault.New(fault.Permanent, err, "correct "+hook.Key+".expr")
		}
		r.expressions.Add(text, expression)
	}
	holds, err := expression.Holds(ctx, request)
	if err != nil {
		return nil, refusal(fmt.Sprintf("%s cannot be worked out: %v", text, err))
	}
	if !holds {
		return nil, refusal(text + " is false")
	}
	return []byte(`{"passed":"true"}`), nil
}

// ask runs a hook that a program serves on the bus.
func (r *runner) ask(ctx context.Context, name string, body []byte) ([]byte, error) {
	subject := events.HookSubject(name)
	reply, err := r.Bus.Exchange(ctx, subject, body)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, fault.New(fault.Retryable, fmt.Errorf("nothing serves %s", subject), "start the hook's program")
	} else if err != nil {
		return nil, err
	}
	code := reply.Header.Get(micro.ErrorCodeHeader)
	text := reply.Header.Get(micro.ErrorHeader)
	said := cmp.Or(oneLine(reply.Data), oneLine([]byte(text)))
	switch {
	case code == strconv.Itoa(events.RefusedCode):
		return nil, refusal(said)
	case code != "" || text != "":
		return nil, errors.New(said)
	}
	return reply.Data, nil
}
