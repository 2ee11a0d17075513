package decode

import "github.com/lakemill/lakemill/services/internal/ingest/format"

// rowTypes turns the types that a body declares into those of its rows, which may lie inside a wrapper or an envelope.
type rowTypes struct {
	unnest       string
	changeEvents bool
	known        map[*format.Types]*format.Types
}

func newRowTypes(options Options) rowTypes {
	return rowTypes{unnest: string(options.Transforms.Unnest), changeEvents: options.Envelope == Debezium}
}

func (r *rowTypes) of(ofBody *format.Types) *format.Types {
	const mostKnown = 64
	if r.unnest == "" && !r.changeEvents {
		return ofBody
	}
	if known := r.known[ofBody]; known != nil {
		return known
	}

	types := ofBody
	if r.unnest != "" {
		types = types.Below(r.unnest)
	}
	if r.changeEvents {
		types = types.OfChangedRow()
	}
	if r.known == nil || len(r.known) >= mostKnown {
		r.known = map[*format.Types]*format.Types{}
	}
	r.known[ofBody] = types
	return types
}
