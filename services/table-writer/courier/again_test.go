package courier

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

func TestOnlyCommittedParcelsArePendingAndAMissingOneGetsASubstitute(t *testing.T) {
	named := func(write, previous string, after, last uint64) parcel.Name {
		return parcel.Name{Write: write, Previous: previous, Table: "a.b", Chain: "C", After: after, Last: last}
	}
	first := named("w1", "", 0, 2)
	failed := named("w2", "w1", 2, 5)
	second := named("w3", "w1", 2, 5)
	third := named("w3", "w3", 5, 6)
	uncommitted := named("w4", "w3", 6, 7)
	chain := commit.Chain{Table: "a.b", ID: "C", Last: 6, Write: "w3"}
	all := []parcel.Name{first, second, failed, third, uncommitted}

	require.Equal(t, []parcel.Name{first, second, third}, pending(chain, 0, all))
	require.Equal(t, []parcel.Name{second, third}, pending(chain, 3, all))
	require.Empty(t, pending(chain, 6, all))

	substitute := second
	substitute.Substitute = true
	require.Equal(t, []parcel.Name{first, substitute, third}, pending(chain, 0, []parcel.Name{first, third}))
	substitute = named("w3", "", 1, 6)
	substitute.Substitute = true
	require.Equal(t, []parcel.Name{substitute}, pending(chain, 1, nil))
}
