package commit_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const hintKey = "a/b/metadata/version-hint.text"

// owingAHint returns a writer that has made version 2 of a shared table, and has not written its hint.
func owingAHint(t *testing.T, files store.Store) *committest.Table {
	table := committest.Open(t, files)
	table.Policy.Optimistic = true
	table.Append(1)
	shape := commit.Shape{Columns: committest.Columns(), Before: schema.Empty(), LastColumnID: 1, Spec: table.Spec}
	_, err := table.Run(t.Context(), commit.Transaction{
		Policy: table.Policy, Change: &commit.Change{Kind: commit.Batch, Shape: shape}, Base: table.Head(), Owner: table.Owner, HintLater: true,
	})
	require.NoError(t, err)
	return table
}

func hint(t *testing.T, files store.Store) string {
	data, _, err := files.Get(t.Context(), hintKey)
	require.NoError(t, err)
	return string(data)
}

func TestAHintThatOverwritesALaterOneIsWrittenAgain(t *testing.T) {
	files := storetest.Dir(t)
	overtake := false
	table := owingAHint(t, storetest.Faulty{Store: files, Around: func(_, key string, do func() error) error {
		if overtake && key == hintKey {
			overtake = false
			committest.Open(t, files).Append(2)
		}
		return do()
	}})
	require.Equal(t, "1", hint(t, files))
	overtake = true
	require.NoError(t, table.WriteHint(t.Context()))
	require.Equal(t, "3", hint(t, files))
}

func TestTheHintOfMaintenanceDoesNotStayBehindTheWriters(t *testing.T) {
	files := storetest.Dir(t)
	writer := committest.Open(t, files)
	writer.Append(1)
	overtake := true
	optimizer := committest.Open(t, storetest.Faulty{Store: files, Around: func(_, key string, do func() error) error {
		if overtake && key == hintKey {
			overtake = false
			writer.Append(2)
		}
		return do()
	}})
	_, err := optimizer.Amend(t.Context(), nil, func(*catalog.Table, *catalog.Metadata) (bool, error) { return true, nil })
	require.NoError(t, err)
	require.Equal(t, "3", hint(t, files))
}

func TestAHintThatFailedIsStillOwed(t *testing.T) {
	files := storetest.Dir(t)
	away := false
	table := owingAHint(t, storetest.Faulty{Store: files, Around: func(_, key string, do func() error) error {
		if away && strings.HasSuffix(key, "hint.text") {
			return errors.New("injected")
		}
		return do()
	}})
	away = true
	require.Error(t, table.WriteHint(t.Context()))
	away = false
	require.NoError(t, table.WriteHint(t.Context()))
	require.Equal(t, "2", hint(t, files))
}

func TestALateHintDoesNotComeBackIntoADroppedTable(t *testing.T) {
	files := storetest.Dir(t)
	table := owingAHint(t, files)
	require.NoError(t, committest.Open(t, files).Drop(t.Context(), file.New(files), nil, true))
	time.Sleep(100 * time.Millisecond)
	require.NoError(t, table.WriteHint(t.Context()))
	require.Empty(t, storetest.Keys(t, files, "a/b/"))
}
