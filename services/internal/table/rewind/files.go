package rewind

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
)

// statsAtOnce is how many files are looked for side by side.
const statsAtOnce = 16

// Files returns the files that come back and those that go, or refuses the rewind if any of the first is gone or may go.
// They are sure to stay only if the rewind's hold was stored before Head was loaded.
func (p *Plan) Files(ctx context.Context) (files commit.Files, err error) {
	claimed, err := expiry.Claimed(ctx, p.Head)
	if err != nil {
		return files, err
	}
	// Cleaning spares the files of a snapshot that is in the metadata, as a tagged one is at any age.
	if p.Target.Sequence <= claimed && p.Head.Snapshot(p.Target.ID) == nil {
		return files, p.cleanedAway(ctx)
	}
	files, err = p.difference(ctx)
	if err == nil {
		err = p.statAll(ctx, files.Add)
	}
	if errors.Is(err, store.ErrNotFound) {
		return files, p.Refusal("choose a later snapshot", "a file of it is gone: %v", err)
	}
	return files, err
}

func (p *Plan) difference(ctx context.Context) (files commit.Files, err error) {
	now, err := p.Head.LiveFiles(ctx, p.Head.Current())
	if err != nil {
		return files, err
	}
	then, err := p.Head.LiveFiles(ctx, p.Target)
	if err != nil {
		return files, err
	}
	onlyNow := map[string]bool{}
	for _, file := range now {
		onlyNow[file.FilePath()] = true
	}
	for _, file := range then {
		if !onlyNow[file.FilePath()] {
			files.Add = append(files.Add, file)
		}
		delete(onlyNow, file.FilePath())
	}
	for path := range onlyNow {
		files.Remove = append(files.Remove, path)
	}
	return files, nil
}

func (p *Plan) statAll(ctx context.Context, files []catalog.File) error {
	stats, ctx := errgroup.WithContext(ctx)
	stats.SetLimit(statsAtOnce)
	for _, file := range files {
		stats.Go(func() error {
			key, err := p.Head.Key(file.FilePath())
			if err != nil {
				return err
			}
			_, err = p.Head.Files().Stat(ctx, key)
			return err
		})
	}
	return stats.Wait()
}

// cleanedAway is the refusal for a target that cleaning has reached.
func (p *Plan) cleanedAway(ctx context.Context) error {
	claimed, err := expiry.Claimed(ctx, p.Head)
	if err != nil {
		return err
	}
	hint := "snapshot.keep.duration keeps more"
	err = p.Head.History(ctx, max(claimed, p.Target.Sequence), func(oldest *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		hint = NoFurtherThan(oldest) + "; " + hint
		return false, nil
	})
	if err != nil {
		return err
	}
	return p.Refusal(hint, "its files are no longer kept")
}
