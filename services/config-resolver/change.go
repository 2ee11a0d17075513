package configresolver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

func (r *resolver) change(ctx context.Context, _ string, change config.Change) (config.Outcome, error) {
	entries, ignored, err := normalize(change)
	if err != nil {
		return config.Outcome{Refused: err.Error()}, nil
	}
	var before *document
	outcome, err := r.update(ctx, change.DryRun, func(d *document) *document {
		before = d
		return d.changed(change.Action, entries)
	})
	// Whoever applies a file hears of all that is odd in it.
	if err == nil && change.Action != config.Apply {
		outcome.Notices = withoutKnown(outcome.Notices, before.Entries)
	}
	if len(ignored) > 0 {
		outcome.Notices = append(outcome.Notices, settings.IgnoredWarning(ignored))
	}
	return outcome, err
}

// withoutKnown leaves out the notices that the settings had before a change.
func withoutKnown(notices []string, before []settings.Entry) []string {
	if len(notices) == 0 {
		return notices
	}
	known, _ := settings.Check(before) // after an error, every notice counts as news
	return slices.DeleteFunc(notices, func(notice string) bool { return slices.Contains(known, notice) })
}

// normalize brings a change's entries into their stored form, since any client can send one. It also returns the keys
// that belong to other systems.
func normalize(change config.Change) (entries []settings.Entry, ignored []string, err error) {
	for _, entry := range change.Entries {
		if err := checkQuery(config.Query{Table: entry.Table}); err != nil {
			return nil, nil, err
		}
	}
	switch change.Action {
	case config.Apply, config.Set:
		return settings.Normalize(change.Entries)
	case config.Unset:
		for _, entry := range change.Entries {
			entry, key, _, err := settings.Identify(entry)
			if err != nil {
				return nil, nil, err
			}
			entries = append(entries, entry)
			if key == nil {
				ignored = append(ignored, entry.Key)
			}
		}
		return entries, ignored, nil
	}
	return nil, nil, fmt.Errorf("%q is not an action", change.Action)
}

// update checks what edit makes of the newest revision, and stores it as the next.
func (r *resolver) update(ctx context.Context, dryRun bool, edit func(*document) *document) (config.Outcome, error) {
	r.changing.Lock()
	defer r.changing.Unlock()
	for {
		outcome, err := r.tryUpdate(ctx, dryRun, edit)
		// ErrExists means that another replica stored the next revision first.
		if !errors.Is(err, store.ErrExists) {
			return outcome, err
		}
	}
}

func (r *resolver) tryUpdate(ctx context.Context, dryRun bool, edit func(*document) *document) (config.Outcome, error) {
	if err := r.load(ctx); err != nil {
		return config.Outcome{}, err
	}
	current := r.revision()
	next := edit(current.document)

	outcome, err := r.check(ctx, current.Entries, next.Entries)
	outcome.Revision = current.number
	if errors.Is(err, settings.ErrInvalid) {
		return config.Outcome{Refused: err.Error(), Revision: current.number}, nil
	}
	if err != nil {
		return outcome, err
	}
	sources, err := sourceChanges(current.Entries, next.Entries)
	outcome.Notices = append(outcome.Notices, startNotices(sources)...)
	if err != nil || dryRun || next.equal(current.document) {
		return outcome, err
	}

	if err := r.decideBeginnings(ctx, sources); err != nil {
		return config.Outcome{}, err
	}
	if err := stored.Save(ctx, r.Store, current.number, next); err != nil {
		return config.Outcome{}, err
	}
	outcome.Revision++
	r.use(next, outcome.Revision)
	r.tellRevision()
	return outcome, nil
}
