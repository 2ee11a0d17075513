package commit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

func TestAnEnginesChangeOfAMirrorIsRememberedUntilTheNextCopy(t *testing.T) {
	for name, edit := range map[string]func(*committest.Table) committest.Edit{
		"an insert": func(table *committest.Table) committest.Edit {
			return table.Insert(datafile.Parquet, committest.Columns(), committest.Row(9))
		},
		"a rollback": func(table *committest.Table) committest.Edit {
			return committest.SetBranch(catalog.MainBranch, table.Newest().Current().Parent())
		},
	} {
		table := committest.Open(t, storetest.Dir(t))
		files := table.Catalog
		var mirror pgmirror.State
		take := func(load int64) {
			table.Newest()
			change := table.Stage(load)
			change.Postgres = &commit.PostgresMove{From: mirror, To: pgmirror.State{Load: load}}
			require.NoError(t, table.Finish(change), name)
			mirror = change.Postgres.To
		}
		isEdited := func() bool {
			head, err := asOutside{files}.Load(t.Context(), committest.Name, nil)
			require.NoError(t, err)
			state, err := commit.StateOf(head)
			require.NoError(t, err)
			return commit.Differences(head, state).Edited
		}

		take(1)
		take(1)
		require.False(t, isEdited(), name)
		table.Impose(edit(table))
		require.True(t, isEdited(), name)
		table.Catalog = asOutside{files}
		take(1)
		require.True(t, isEdited(), name)
		take(2)
		require.False(t, isEdited(), name)
	}
}
