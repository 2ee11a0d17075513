package gateway

import (
	"net/http"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/audit"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
)

// auditView is the report of `lakemill audit`, with the sequences as text, since a browser rounds large numbers.
type auditView struct {
	*audit.Report
	// Commit is the table's last sequence number when the audit began.
	Commit      int64       `json:"commit"`
	Differences []rangeView `json:"differences"`
	Unjudged    []rangeView `json:"unjudged"`
}

type rangeView struct {
	audit.Range
	FirstSequence uint64 `json:"firstSequence,string"`
	LastSequence  uint64 `json:"lastSequence,string"`
}

func (p *statusPage) showAudit(r *http.Request, head *catalog.Table) (any, error) {
	s, _, err := config.Shown(r.Context(), p.Bus, head.Name)
	if err != nil {
		return nil, err
	}
	countEvents, err := decode.EventCounter(s.DecodeOptions())
	if err != nil {
		return nil, err
	}
	auditor := audit.Auditor{Bus: p.Bus, Table: head, Source: new(s.Source()), CountEvents: countEvents}
	report, err := auditor.Run(r.Context())
	if err != nil {
		return nil, err
	}
	return auditView{
		Report:      report,
		Commit:      head.LastSequence,
		Differences: rangeViews(report.Differences),
		Unjudged:    rangeViews(report.Unjudged),
	}, nil
}

func rangeViews(ranges []audit.Range) []rangeView {
	views := []rangeView{}
	for _, r := range ranges {
		views = append(views, rangeView{Range: r, FirstSequence: r.FirstSequence, LastSequence: r.LastSequence})
	}
	return views
}
