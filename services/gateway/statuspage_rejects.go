package gateway

import (
	"net/http"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// How much of a reject's body is shown in the list, and on the reject's own page.
const (
	listedBodyBytes = 1 << 10
	shownBodyBytes  = 1 << 20
)

// rejectsView is one page of a table's rejects, newest first.
type rejectsView struct {
	// Commit is the table's last sequence number when they were read.
	Commit  int64        `json:"commit"`
	Rejects []rejectView `json:"rejects"`
	// Older is the value of ?before= for the next page, and "" on the last. Expired is as in rejects.Page.
	Older   string `json:"older"`
	Expired bool   `json:"expired"`
}

type rejectView struct {
	Position string           `json:"position"`
	Stream   string           `json:"stream"`
	Sequence uint64           `json:"sequence,string"`
	Subject  string           `json:"subject"`
	Time     time.Time        `json:"time"`
	Reason   string           `json:"reason"`
	Body     rejects.Readable `json:"body"`
	// Headers and Stored are left out of a list. Stored is the whole body as it is stored, for a download.
	Headers map[string][]string `json:"headers,omitempty"`
	Stored  []byte              `json:"stored,omitempty"`
}

func newRejectView(position rejects.Position, reject *rejects.Reject, bodyBytes int) rejectView {
	return rejectView{
		Position: position.String(),
		Stream:   reject.Stream,
		Sequence: reject.Sequence,
		Subject:  reject.Subject,
		Time:     reject.Time,
		Reason:   reject.Reason,
		Body:     reject.ReadableBody(bodyBytes),
	}
}

func showRejects(r *http.Request, head *catalog.Table) (any, error) {
	before := rejects.End
	if text := r.URL.Query().Get("before"); text != "" {
		var err error
		before, err = rejects.ParsePosition(text)
		if err != nil {
			return nil, badRequest("%v", err)
		}
	}
	listed := func(position rejects.Position, reject rejects.Reject) rejectView {
		return newRejectView(position, &reject, listedBodyBytes)
	}
	page, err := rejects.Browse(r.Context(), head, before, shownItems, listed)
	if err != nil {
		return nil, err
	}
	view := rejectsView{Commit: head.LastSequence, Rejects: append([]rejectView{}, page.Items...), Expired: page.Expired}
	if page.Older != nil {
		view.Older = page.Older.String()
	}
	return view, nil
}

func showReject(r *http.Request, head *catalog.Table) (any, error) {
	position, err := rejects.ParsePosition(r.PathValue("position"))
	if err != nil {
		return nil, badRequest("%v", err)
	}
	reject, err := rejects.At(r.Context(), head, position)
	if err != nil {
		return nil, err
	}
	if reject == nil {
		return nil, refuse(http.StatusNotFound, "NotFoundException",
			"%s has no reject at %s; it may have been replayed or erased, or have expired", head.Name, position)
	}
	view := newRejectView(position, reject, shownBodyBytes)
	view.Headers = reject.Headers
	view.Stored = reject.Body
	return view, nil
}
