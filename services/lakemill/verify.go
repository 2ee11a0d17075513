package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

func verifyCommand(a *access) *cobra.Command {
	return &cobra.Command{
		Use: "verify TABLE", Short: "Checks every live file against the metadata; exits 1 on damage.", Args: arguments(1, 1),
		Example: "  lakemill verify shop.orders",
		RunE: onTable(func(ctx context.Context, name events.Table, _ []string) error {
			table, err := a.table(ctx, name)
			if err != nil {
				return err
			}
			bar := newProgress("verifying")
			verdict, err := scan.Verify(ctx, table, bar.set)
			if bar.end(); err != nil {
				return err
			}
			if a.json {
				err = printJSON(verdict)
			} else {
				for _, problem := range verdict.Problems {
					say("%s", problem.Error)
				}
				say("%s: %s, %s, %s", name, counted(verdict.Files, "file"), counted(verdict.Rows, "row"), counted(int64(len(verdict.Problems)), "problem"))
			}
			if len(verdict.Problems) > 0 {
				return errors.Join(err, quietExit(exitFailed))
			}
			return err
		}),
	}
}
