package eraser

import "context"

// search finds all that is to go, and counts it in the report. It changes nothing.
func (r *run) search(ctx context.Context) error {
	own, err := findCommitted(ctx, r.Bus, r.table.Head, r.state, r.table.Settings.Shards)
	if err != nil {
		return err
	}
	if r.target.isKeyed() {
		if err := r.gatherKeys(ctx, own); err != nil {
			return err
		}
	}

	r.found, err = r.files.Search(ctx, r.target)
	if err != nil {
		return err
	}
	rejected, err := r.eraseRejects(ctx, false)
	if err != nil {
		return err
	}
	r.report.Tombstones, err = r.eraseTombstones(ctx, false)
	if err != nil {
		return err
	}
	if err := r.searchMessages(ctx, own); err != nil {
		return err
	}

	report := r.report
	report.Rows = r.found.LiveRows
	report.StoredRows = r.found.StoredRows
	report.Files = r.found.Files
	report.Rejects = rejected.erased
	report.Matched = report.Resumed || r.found.Any() || report.Rejects+report.Tombstones+report.Messages > 0
	r.noteLimits(ctx, rejected)
	return r.noteFailures(ctx)
}

// gatherKeys finds each key of which some stored version matches the condition, wherever that is.
func (r *run) gatherKeys(ctx context.Context, messages *committed) error {
	for _, key := range r.pending.Keys {
		r.target.keys.add(key)
	}
	if err := r.files.EachFile(ctx, r.target.gatherKeys); err != nil {
		return err
	}
	if err := r.gatherTombstoneKeys(ctx); err != nil {
		return err
	}
	if err := r.gatherRejectKeys(ctx); err != nil {
		return err
	}
	if err := messages.gatherKeys(ctx, r.Bus, r.reader); err != nil {
		return err
	}
	r.pending.Keys = r.target.keys.all()
	r.report.Keys = int64(len(r.pending.Keys))
	return nil
}

// searchMessages searches the table's own messages, and those of the tables that route events to it.
func (r *run) searchMessages(ctx context.Context, own *committed) error {
	if err := own.search(ctx, r.Bus, r.reader); err != nil {
		return err
	}
	r.messages = []*committed{own}
	sources, err := r.findSources(ctx)
	if err != nil {
		return err
	}
	for _, from := range sources {
		messages, err := r.searchSource(ctx, from)
		if err != nil {
			return err
		}
		r.messages = append(r.messages, messages)
		r.report.Sources = append(r.report.Sources, from.head.Name)
	}
	for _, messages := range r.messages {
		r.report.Messages += int64(len(messages.matching))
	}
	return nil
}
