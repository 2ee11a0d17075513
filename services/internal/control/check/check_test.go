package check_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/check"
)

func holds(t *testing.T, text string) (bool, error) {
	file := func(action, lowest, highest string) events.Action {
		id := events.ColumnStatistics{Type: "long", Nulls: 1, Min: []byte(lowest), Max: []byte(highest)}
		day := events.ColumnStatistics{Type: "date", Min: []byte(`"2020-01-02"`)}
		return events.Action{Action: action, Bytes: 10, Columns: map[string]events.ColumnStatistics{"id": id, "day": day}}
	}
	actions := []events.Action{file("add", "9", "20"), file("add", "10", "100"), file("remove", "-5", "500")}
	expression, err := check.Compile(text)
	require.NoError(t, err)
	return expression.Holds(t.Context(), events.HookRequest{Table: "a.b", AddedRows: 7, Actions: actions})
}

func TestAnExpressionSeesTheSumsOfTheAddedFiles(t *testing.T) {
	for text, want := range map[string]bool{
		`table == "a.b" && addedRows == 7`:                                      true,
		`addedFiles == 2 && addedBytes == 20 && removedFiles == 1`:              true,
		`columns.id.min == 9 && columns.id.max == 100 && columns.id.nulls == 2`: true,
		`columns.day.min == timestamp("2020-01-02T00:00:00Z")`:                  true,
		`actions.all(a, a.action == "add")`:                                     false,
	} {
		got, err := holds(t, text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestWhatIsNeitherTrueNorFalseIsAnError(t *testing.T) {
	for _, text := range []string{"addedRows >", "unknown > 1", "addedRows + 1"} {
		_, err := check.Compile(text)
		assert.Error(t, err, text)
	}
	for _, text := range []string{"columns.absent.nulls == 0", "columns.id.min"} {
		_, err := holds(t, text)
		assert.Error(t, err, text)
	}
}
