// Package configresolver is the service that owns the settings. It keeps what the user wrote in the
// warehouse, with revisions, and tells the other services each table's effective settings.
//
// Every replica answers. A change is a compare-and-swap on the revision, so they need no leader.
package configresolver

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

const (
	// revisionSubject is where each replica tells the others the number of its revision: at a change, and every few seconds.
	revisionSubject = "lakemill.member.config-resolver"
	// reloadInterval is how often a replica looks for a revision that no other has told it of.
	reloadInterval = 3 * time.Minute
)

// stored is where the revisions lie in the warehouse.
var stored = store.Series[document]{Folder: "_lakemill/settings/", Keep: 100}

// New returns config-resolver. file is that of --config, or nil to leave the stored settings alone.
func New(file *settings.File) service.Service {
	return service.Service{
		Name: service.ConfigResolver, Description: "Turns what the user wrote into each table's effective settings, with reasons.",
		Run: func(ctx context.Context, env service.Env) error { return run(ctx, env, file) },
	}
}

type resolver struct {
	service.Env
	// unannounced is raised when some table may need a config event.
	unannounced notify.Signal
	// listedAt is the digest at which the warehouse's tables were last listed for announcing.
	listedAt string
	// changing is held while the revision is read from the warehouse or written to it.
	changing sync.Mutex
	// loadedAt is when the warehouse was last read, and is guarded by changing.
	loadedAt time.Time
	// outdated is set when another replica has told of a later revision.
	outdated atomic.Bool

	mu      sync.Mutex
	current revision
	// announced has the tables in use, with the digest at which each was last announced.
	announced map[events.Table]string
}

func run(ctx context.Context, env service.Env, file *settings.File) error {
	r := &resolver{Env: env, unannounced: notify.NewSignal(), announced: map[events.Table]string{}}
	r.use(&document{}, 0)
	if err := r.start(ctx, file); err != nil {
		return err
	}
	heard := notify.NewSignal()
	peers, err := env.Bus.Conn.Subscribe(revisionSubject, func(m *nats.Msg) {
		// A message with no number also means that there is a new revision.
		number, err := strconv.ParseInt(string(m.Data), 10, 64)
		if err != nil || number > r.revision().number {
			r.outdated.Store(true)
			heard.Raise()
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = peers.Unsubscribe() }()
	if err := errors.Join(
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "get", Subject: config.GetSubject}, r.get),
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "explain", Subject: config.ExplainSubject}, r.explain),
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "change", Subject: config.ChangeSubject}, r.change),
	); err != nil {
		return err
	}
	env.Ready()

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return repeat(ctx, heard, r.keepCurrent) })
	tasks.Go(func() error { return repeat(ctx, r.unannounced, r.announce) })
	return tasks.Wait()
}

// repeat calls work when signalled, and every few seconds, which also retries what failed.
func repeat(ctx context.Context, signal notify.Signal, work func(context.Context) error) error {
	for {
		select {
		case <-signal:
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
			return nil
		}
		_ = work(ctx)
	}
}

// start loads the stored settings, applies the file of --config if there is one, and logs what the user should know.
func (r *resolver) start(ctx context.Context, file *settings.File) error {
	wasRaised, err := store.WasRaised(ctx, r.Store)
	if err != nil {
		return err
	}
	outcome, err := r.update(ctx, false, func(d *document) *document {
		if file == nil {
			return d
		}
		return d.started(file.Entries, wasRaised)
	})
	if err != nil {
		return err
	}
	if outcome.Refused != "" {
		return settings.Invalid("%s", outcome.Refused)
	}
	if file != nil {
		outcome.Notices = slices.Concat(file.Warnings, outcome.Notices, overriddenLines(file.Entries, r.revision().Entries))
	}
	for _, notice := range outcome.Notices {
		r.Log.Warn(notice)
	}
	for _, d := range outcome.Differences {
		if d.Origin == settings.OriginAdjusted {
			r.Log.Info("adjusted "+settings.Entry{Table: d.Table, Key: d.Key}.Name()+" to "+*d.New, "reason", d.Reason)
		}
	}
	return nil
}

// overriddenLines has a notice for each line of the settings file that is not in force.
func overriddenLines(file, inForce []settings.Entry) (notices []string) {
	for _, entry := range file {
		current, ok := find(inForce, entry)
		if !ok && settings.ChangesRows(entry.Key) {
			notices = append(notices, entry.Source+": "+entry.Name()+" can change the rows, and is not in force: an earlier release "+
				"ignored this line, or it was unset; `lakemill config apply` gives it its effect, or says why it cannot")
		} else if !ok || current.Value != entry.Value {
			notices = append(notices, entry.Source+": a later change of "+entry.Name()+
				" wins over this unchanged line; `lakemill config apply` restores the file")
		}
	}
	return notices
}

func (r *resolver) revision() revision {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// use puts a revision in force.
func (r *resolver) use(d *document, number int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = newRevision(d, number)
	r.unannounced.Raise()
}

// keepCurrent tells the other replicas of this one's revision, and reloads if there is a reason to.
func (r *resolver) keepCurrent(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	outdated := r.outdated.Swap(false)
	if !outdated {
		r.tellRevision()
	}
	if !outdated && time.Since(r.loadedAt) < reloadInterval {
		return nil
	}
	err := r.load(ctx)
	if err != nil {
		r.outdated.Store(true)
	}
	return err
}

// tellRevision has no error to give, since the next call makes up for a message that is lost.
func (r *resolver) tellRevision() {
	_ = r.Bus.Conn.Publish(revisionSubject, strconv.AppendInt(nil, r.revision().number, 10))
}

func (r *resolver) reload(ctx context.Context) error {
	r.changing.Lock()
	defer r.changing.Unlock()
	return r.load(ctx)
}

// load puts the newest stored revision in force. The caller holds r.changing.
func (r *resolver) load(ctx context.Context) error {
	known := r.revision().number
	d, number, err := stored.Load(ctx, r.Store, known)
	if err == nil {
		r.loadedAt = time.Now()
	}
	// A warehouse that has lost the settings, or is not mounted, is no reason to fall back to defaults.
	if d != nil && number > known {
		r.use(d, number)
	}
	return err
}
