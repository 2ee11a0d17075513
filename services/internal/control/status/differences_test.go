package status

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

func TestAMirrorThatMayDifferIsNotOK(t *testing.T) {
	shown := func(d pgmirror.Differences, phase pgsource.Phase) *Table {
		table := &Table{Table: "a.b", State: OK}
		table.show(&digest.Digest{State: commit.State{Differences: d}}, &settings.Table{})
		table.showMirror(pgsource.TableReport{Phase: phase}, nil)
		return table
	}
	assert.Equal(t, OK, shown(pgmirror.Differences{KeyHashing: "some"}, pgsource.Following).State)
	for _, d := range []pgmirror.Differences{{Rejected: 1}, {Unavailable: 1}, {ColumnReturned: true}, {Edited: true}, {Rekeyed: true}} {
		table := shown(d, pgsource.Following)
		assert.Equal(t, Differs, table.State, d)
		assert.Contains(t, table.Hint, "lakemill resync a.b", d)
		assert.Equal(t, Loading, shown(d, pgsource.Loading).State, d)
	}
	assert.Len(t, shown(pgmirror.Differences{Rejected: 1, Edited: true}, pgsource.Following).Notices, 1)
}
