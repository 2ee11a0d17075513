package maintenance

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// dataExpiryLoop looks for rows that have outlived the table's retention time, and has the writer remove them as a task.
// It runs only beside the writer: from another process, a removal from a keyed table would lose to each of its commits.
type dataExpiryLoop struct {
	*Maintainer
	// last is the look of the last round, or nil if that is to be repeated.
	last *look
	// failed is set if that round ended in an error, and unfinished if the error also kept it from its work.
	failed, unfinished bool
}

// expiryInterval is the time between two looks, and so how long rows may outlive their time.
func expiryInterval(retention time.Duration) time.Duration {
	return min(max(retention/10, time.Second), time.Hour)
}

func (d *dataExpiryLoop) round(ctx context.Context, s *settings.Table) (time.Duration, error) {
	isOff := !s.DataExpiry.Enabled || !s.Maintenance.Enabled
	if isOff && d.failed {
		// A round that ends well withdraws the failure.
		d.failed = false
		d.last = nil
		return checkInterval, nil
	}
	if isOff {
		d.last = nil
		return checkInterval, errNotNow
	}
	interval := expiryInterval(s.DataExpiry.Retention)
	pause := min(interval, checkInterval)
	if d.awaitsWriter() {
		return pause, errNotNow
	}
	if d.unfinished {
		// A commit may bring the column that was missing.
		interval = pause
	}
	if d.last != nil && s.Equal(d.last.settings) && time.Since(d.last.at) < interval {
		return min(interval-time.Since(d.last.at), pause), errNotNow
	}

	began := time.Now()
	before := d.news(ctx)
	goesByClock := s.DataExpiry.FromNow || d.unfinished
	if !goesByClock && d.last.commitsSince(s, before) == 0 {
		return pause, errNotNow
	}
	d.last = nil
	head, err := d.load(ctx)
	if err == nil {
		err = fault.At("expire", d.expire(ctx, task.Table{Head: head, Settings: s, Committer: d.committer}))
	}
	if errors.Is(err, errNotNow) {
		return pause, err
	}
	d.failed = err != nil
	d.unfinished = d.failed && !errors.Is(err, task.ErrMisfit)
	if head != nil && (err == nil || fault.ClassOf(err) == fault.Permanent) {
		d.last = newLook(began, s, before, head)
	}
	return pause, err
}

// expire stops the table's pipeline only if there are rows to remove.
func (d *dataExpiryLoop) expire(ctx context.Context, table task.Table) error {
	select {
	case d.expirySlots <- struct{}{}:
		defer func() { <-d.expirySlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	due, err := task.ExpiryIsDue(ctx, table)
	if !due {
		return err
	}
	request := task.Request{ID: rand.Text(), Task: task.Expire{}}
	for ctx.Err() == nil {
		report := d.WriterTasks.Take(ctx, request)
		if report.Error != "" {
			// The task has used up its own retries. A hook's refusal, say, must not stop the pipeline each second.
			return fault.New(fault.Permanent, errors.New(report.Error), "")
		}
		if report.Done {
			return nil
		}
	}
	return ctx.Err()
}
