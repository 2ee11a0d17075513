// Package check is the built-in hook: a CEL expression over a commit.
package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/lakemill/lakemill/events"
)

// costLimit stops an expression that would run for more than a moment.
const costLimit = 10_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.CrossTypeNumericComparisons(true), cel.Variable("table", cel.StringType), cel.Variable("operation", cel.StringType),
		cel.Variable("columns", cel.MapType(cel.StringType, cel.MapType(cel.StringType, cel.DynType))),
		cel.Variable("actions", cel.ListType(cel.MapType(cel.StringType, cel.DynType))),
	}
	for _, name := range []string{"addedRows", "addedFiles", "addedBytes", "removedFiles", "rejected", "rescued"} {
		options = append(options, cel.Variable(name, cel.IntType))
	}
	return cel.NewEnv(options...)
})

// Expression is ready to be evaluated, by many goroutines at once.
type Expression struct{ program cel.Program }

// Compile refuses what is not an expression that gives true or false.
func Compile(text string) (*Expression, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s, at character %d", strings.TrimSuffix(first.Message, " (in container '')"), first.Location.Column()+1)
	}
	if kind := tree.OutputType(); !kind.IsExactType(cel.BoolType) && !kind.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("it gives %s, not true or false", kind)
	}
	program, err := env.Program(tree, cel.CostLimit(costLimit), cel.InterruptCheckFrequency(100))
	return &Expression{program}, err
}

// Holds evaluates the expression. An error, such as a column that the table lacks, would come again
// for the same commit.
func (e *Expression) Holds(ctx context.Context, request events.HookRequest) (bool, error) {
	var addedFiles, addedBytes, removedFiles int64
	for _, action := range request.Actions {
		if action.Action == "add" {
			addedFiles++
			addedBytes += action.Bytes
		} else {
			removedFiles++
		}
	}
	result, _, err := e.program.ContextEval(ctx, map[string]any{
		"table":        string(request.Table),
		"operation":    request.Operation,
		"addedRows":    request.AddedRows,
		"rejected":     request.Rejected,
		"rescued":      request.Rescued,
		"addedFiles":   addedFiles,
		"addedBytes":   addedBytes,
		"removedFiles": removedFiles,
		// CEL calls these two only if the expression names them.
		"columns": func() any { return columns(request.Actions) },
		"actions": func() any { return actions(request.Actions) },
	})
	if err != nil {
		return false, err
	}
	holds, ok := result.Value().(bool)
	if !ok {
		return false, errors.New("it gave neither true nor false")
	}
	return holds, nil
}

func actions(all []events.Action) []any {
	list := make([]any, len(all))
	for i, a := range all {
		partition := map[string]any{}
		for name, value := range a.Partition {
			partition[name] = nil
			if value != nil {
				partition[name] = *value
			}
		}
		list[i] = map[string]any{
			"action": a.Action, "path": a.Path, "format": a.Format, "rows": a.Rows, "bytes": a.Bytes, "partition": partition,
		}
	}
	return list
}

// columns sums up the statistics of the added files.
func columns(all []events.Action) map[string]any {
	sums := map[string]any{}
	for _, action := range all {
		if action.Action != "add" {
			continue
		}
		for name, column := range action.Columns {
			sum, ok := sums[name].(map[string]any)
			if !ok {
				sum = map[string]any{"type": column.Type, "nulls": int64(0), "nans": int64(0)}
				sums[name] = sum
			}
			sum["nulls"] = sum["nulls"].(int64) + column.Nulls
			sum["nans"] = sum["nans"].(int64) + column.NaNs
			extend(sum, "min", bound(column.Type, column.Min), types.IntNegOne)
			extend(sum, "max", bound(column.Type, column.Max), types.IntOne)
		}
	}
	return sums
}

// extend makes value the bound under key, if there is none yet or value lies beyond it in the given direction.
func extend(sum map[string]any, key string, value ref.Val, direction types.Int) {
	if comparer, ok := value.(traits.Comparer); ok && (sum[key] == nil || comparer.Compare(sum[key].(ref.Val)) == direction) {
		sum[key] = value
	}
}

// bound turns a column's minimum or maximum, as the hook request has it, into a CEL value. It is nil if there is none.
func bound(kind string, raw json.RawMessage) ref.Val {
	text := string(raw)
	if len(raw) == 0 || raw[0] == '"' && json.Unmarshal(raw, &text) != nil {
		return nil
	}
	switch {
	case kind == "boolean":
		return types.Bool(text == "true")
	case kind == "int" || kind == "long":
		n, _ := strconv.ParseInt(text, 10, 64)
		return types.Int(n)
	case kind == "float" || kind == "double" || strings.HasPrefix(kind, "decimal"):
		n, _ := strconv.ParseFloat(text, 64)
		return types.Double(n)
	}
	if suffix, isTime := map[string]string{"date": "T00:00:00Z", "timestamp": "Z", "timestamptz": ""}[kind]; isTime {
		at, _ := time.Parse(time.RFC3339Nano, text+suffix)
		return types.Timestamp{Time: at}
	}
	return types.String(text)
}
