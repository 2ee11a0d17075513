package pipeline

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Rest takes the place of Run while the table is paused. It does what a run does before it reads: the table's lag can
// then be measured, new subjects get their beginnings, and what is committed is announced. It returns a channel that
// tells when the shard may have a new subject.
func (p *Pipeline) Rest(ctx context.Context, s *settings.Table) (recheck <-chan struct{}, err error) {
	p.Progress.BeginRun()
	_, _, _, err = newRun(p, s, commit.Policy{}).settle(ctx)
	return p.recheck, err
}
