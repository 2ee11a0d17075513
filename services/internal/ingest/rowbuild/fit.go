package rowbuild

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Fitter converts JSON to values of one column by the rules for input, and never changes the column. It is not safe for
// concurrent use.
type Fitter struct{ retyper Retyper }

// NewFitter takes the path of a column of root that leads through structs. pins are those of Options.
func NewFitter(root *schema.Field, path schema.Path, pins map[string]schema.Pin) (*Fitter, error) {
	f := &Fitter{Retyper{To: root, LastID: root.MaxID(), new: path}}
	_, err := f.retyper.findTarget(path, pins)
	return f, err
}

// Fit returns a value of a row that is valid until the next call, or nil if the JSON does not fit.
func (f *Fitter) Fit(text []byte) []byte { return f.retyper.fit(text) }

// FitFormer is Fit for a value that the column had under another type. It converts as a change of type does.
func (f *Fitter) FitFormer(text []byte) []byte { return f.Fit(adapt(text, f.retyper.target.Kind)) }

// RescuedValue returns the JSON that a row's _rescued has for a column, or nil.
func RescuedValue(rescued []byte, column schema.Path) []byte {
	value, _ := cutMember(rescued, row.AppendQuoted(nil, []byte(column.Name())))
	return value
}

// WithRescued returns the JSON of a row's _rescued, which may be nil, with a value for a column.
func WithRescued(rescued []byte, column schema.Path, value []byte) []byte {
	return withMember(rescued, row.AppendQuoted(nil, []byte(column.Name())), value)
}
