package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/check"
)

// Hook is one hook of a table.
type Hook struct {
	Name string `json:"name"`
	// Key is the setting that registers it, as it was written. Its tags start with that.
	Key     string            `json:"key"`
	Run     string            `json:"run"`
	Args    map[string]string `json:"args"`
	Timeout time.Duration     `json:"timeout"`
	// RejectOnVeto sends a refused batch to the rejects, rather than fail the table.
	RejectOnVeto bool `json:"rejectOnVeto"`
}

// HookKind is a way to run a hook.
type HookKind int

// The kinds of hook.
const (
	CheckHook HookKind = iota
	ExecHook
	WebHook
	BusHook
)

// ExecPrefix starts a hook that is a program. Its name follows.
const ExecPrefix = "exec:"

var (
	hookName    = regexp.MustCompile(`^[\w-]{1,64}$`)
	programName = regexp.MustCompile(`^\w[\w.+-]*$`)
	busName     = regexp.MustCompile(`^[\w$-]+(\.[\w$-]+)*$`)
	secretName  = regexp.MustCompile(`(?i)secret|passw|token|credential|auth|key$|dsn$`)
)

// Kind says how to run the hook, or why it cannot be one. The error never quotes a URL, which may
// hold a secret.
func (h Hook) Kind() (HookKind, error) {
	name, isExec := strings.CutPrefix(h.Run, ExecPrefix)
	switch {
	case h.Run == "check":
		return CheckHook, nil
	case isExec && programName.MatchString(name):
		return ExecHook, nil
	case isExec:
		return 0, errors.New("a program is given by its bare name in hook-runner's --hooks-dir, with no path and no arguments")
	case busName.MatchString(h.Run):
		return BusHook, nil
	}
	if address, err := url.Parse(h.Run); err == nil && address.Hostname() != "" && (address.Scheme == "http" || address.Scheme == "https") {
		return WebHook, nil
	}
	return 0, errors.New("that is no kind of hook")
}

const (
	prePrefix          = "qbeast.preCommitHook."
	otherPrePrefix     = "qbeastPreCommitHook."
	postPrefix         = "qbeast.postCommitHook."
	hookOptions        = "lakemill.hook."
	defaultHookTimeout = 30 * time.Second
)

// hookKey splits a key that registers a hook or gives it an argument. The prefix is "" for any other.
func hookKey(key string) (prefix, name, arg string) {
	for _, prefix := range []string{prePrefix, otherPrePrefix, postPrefix} {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			name, arg, _ = strings.Cut(rest, ".")
			return prefix, name, arg
		}
	}
	return "", "", ""
}

// checkHookKey checks a key that registers a hook or gives it an argument. It stores nothing: deriveHooks does.
func checkHookKey(_ *Table, argument, text string) (string, error) {
	name, _, isArg := strings.Cut(argument, ".")
	if !hookName.MatchString(name) {
		return "", errors.New("a hook's name is 1 to 64 letters, digits, _ and -")
	}
	if isArg || text == "" {
		return text, nil
	}
	if _, err := (Hook{Run: text}).Kind(); err != nil {
		return "", err
	}
	return text, nil
}

func hookKeys() []*Key {
	registration := kind{"check, exec:NAME, an http or https URL, or the dotted name of a program on the bus", checkHookKey}
	return []*Key{{
		Name: prePrefix + "<name>", kind: registration,
		Doc: "What to run before each commit. `….<name>.<arg>` gives it an argument, and an empty value turns it off. " +
			"See [hook-runner](hook-runner.md).",
	}, {
		Name: otherPrePrefix + "<name>", kind: registration, Doc: "The same. A hook's tags take the prefix as it was written.",
	}, {
		Name: postPrefix + "<name>", kind: registration, Doc: "What to run after each commit, with arguments in the same way.",
	}, {
		Name: hookOptions + "<name>.timeout", Doc: "Past this the hook has failed, and is tried again. By default `30s`.",
		kind: duration(func(*Table) *time.Duration { return new(time.Duration) }, time.Millisecond),
	}, {
		Name: hookOptions + "<name>.on-veto",
		Doc:  "When the hook refuses a batch: `fail` the table, which is the default, or `reject` the batch and go on.",
		kind: oneOf(func(*Table) *string { return new(string) }, "fail", "reject"),
	}}
}

// deriveHooks gathers each hook's keys. The hooks come in the order of their names.
func (t *Table) deriveHooks() error {
	for _, key := range slices.Sorted(maps.Keys(t.Values)) {
		prefix, name, arg := hookKey(key)
		if prefix == "" || arg != "" || t.Values[key] == "" {
			continue
		}
		hook := Hook{Name: name, Key: key, Run: t.Values[key], Args: map[string]string{}}
		hook.RejectOnVeto = t.Values[hookOptions+name+".on-veto"] == "reject"
		hook.Timeout, _ = parseDuration(t.Values[hookOptions+name+".timeout"])
		hook.Timeout = cmp.Or(hook.Timeout, defaultHookTimeout)
		for other, value := range t.Values {
			otherPrefix, otherName, arg := hookKey(other)
			samePhase := (otherPrefix == postPrefix) == (prefix == postPrefix)
			if otherName == name && arg != "" && samePhase {
				hook.Args[arg] = value
			}
		}
		list := &t.PreHooks
		if prefix == postPrefix {
			list = &t.PostHooks
		}
		if slices.ContainsFunc(*list, func(h Hook) bool { return h.Name == name }) {
			return &conflict{key, "the hook is registered under both prefixes"}
		}
		*list = append(*list, hook)
	}
	for _, list := range [][]Hook{t.PreHooks, t.PostHooks} {
		slices.SortFunc(list, func(a, b Hook) int { return cmp.Compare(a.Name, b.Name) })
	}
	return nil
}

// checkExpressions is apart from derive, since only a change of the settings needs it.
func (r *Resolved) checkExpressions() error {
	for _, hook := range slices.Concat(r.PreHooks, r.PostHooks) {
		expr := hook.Args["expr"]
		source := r.line(hook.Key).Reason
		if at := slices.IndexFunc(r.Lines, func(l Line) bool { return l.Key == hook.Key+".expr" }); at >= 0 {
			source = r.Lines[at].Reason
		}
		switch {
		case hook.Run != "check":
		case strings.HasPrefix(hook.Key, postPrefix):
			return Invalid("%s: %s: check can only run before a commit", source, hook.Key)
		case expr == "":
			return Invalid("%s: %s: check needs an expression in %[2]s.expr", source, hook.Key)
		default:
			if _, err := check.Compile(expr); err != nil {
				return Invalid("%s: %s.expr is no CEL expression over a commit: %v", source, hook.Key, err)
			}
		}
	}
	return nil
}

// strayHookKeys warns of arguments and options for a hook that no table has.
func strayHookKeys(entries []Entry) (notices []string) {
	registered := map[string]bool{}
	for _, entry := range entries {
		if prefix, name, arg := hookKey(entry.Key); prefix != "" && arg == "" {
			registered[name] = true
		}
	}
	for _, entry := range entries {
		_, name, _ := hookKey(entry.Key)
		if rest, ok := strings.CutPrefix(entry.Key, hookOptions); ok {
			name = rest[:strings.LastIndexByte(rest, '.')]
		}
		if name != "" && !registered[name] {
			notices = append(notices, fmt.Sprintf("%s: %s is ignored, because no hook is named %s", entry.Source, entry.Key, name))
		}
	}
	return notices
}

var (
	urlUser  = regexp.MustCompile(`://[^/\s]*@`)
	urlQuery = regexp.MustCompile(`(://[^?\s]*\?)\S+`)
)

// Masked is a value as it may be shown. It hides a hook's arguments that are named like secrets, and
// the user, password and query of any URL. Of a schema it shows the name and the digest.
func Masked(key, value string) string {
	if key == keySchema {
		return shownSchema(value)
	}
	prefix, _, arg := hookKey(key)
	if prefix == "" {
		return value
	}
	if value != "" && secretName.MatchString(arg) {
		return "***"
	}
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(value, "://***@"), "$1***")
}
