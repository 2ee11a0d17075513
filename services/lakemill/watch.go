package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

func watchCommand(a *access) *cobra.Command {
	var filter client.Filter
	cmd := &cobra.Command{
		Use: "watch [TABLE]", Short: "Prints events as they happen.", Args: arguments(0, 1),
		Example: "  lakemill watch\n  lakemill watch shop.orders --json --from-start",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				table, err := parseTable(args[0])
				if filter.Table = string(table); err != nil {
					return err
				}
			}
			c, err := a.client()
			if err != nil {
				return err
			}
			subscription, err := c.Subscribe(cmd.Context(), filter)
			if err != nil {
				return err
			}
			defer subscription.Close()
			warn("watching " + cmp.Or(filter.Table, "every table"))
			if filter.Table != "" {
				warnOfTypo(cmd.Context(), a, events.Table(filter.Table))
			}
			return printEvents(cmd.Context(), subscription, a.json)
		},
	}
	cmd.Flags().BoolVar(&filter.FromStart, "from-start", false, "begin with the oldest event that the bus has")
	cmd.Flags().StringVar(&filter.Name, "name", "", "resume after the last event that was printed under this `name`")
	return cmd
}

func printEvents(ctx context.Context, subscription *client.Subscription, asJSON bool) error {
	for {
		event, err := subscription.Next(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if !asJSON {
			printEvent(event)
			continue
		}
		fields := map[string]json.RawMessage{}
		if json.Unmarshal(event.Body, &fields) != nil || fields == nil {
			continue
		}
		fields["event"], _ = json.Marshal(event.Kind) // text always encodes
		fields["subject"], _ = json.Marshal(event.Subject)
		if err := printJSON(fields); err != nil {
			return err
		}
	}
}

func printEvent(event client.Event) {
	kind := paint(map[events.Kind]colour{events.KindFailure: red, events.KindJob: red, events.KindConfig: yellow, events.KindRecovered: green}[event.Kind], fmt.Sprintf("%-10s", event.Kind))
	fmt.Printf("%s  %s  %s  %s\n", time.Now().Format(time.TimeOnly), kind, cmp.Or(string(event.Table), "all tables"), printable(eventText(event)))
}

func describeBody[T any](event client.Event, text func(T) string) string {
	var body T
	if json.Unmarshal(event.Body, &body) != nil {
		return shorten(string(event.Body), 200)
	}
	return text(body)
}

func eventText(event client.Event) string {
	switch event.Kind {
	case events.KindCommit:
		return describeBody(event, func(c events.Commit) string {
			return fmt.Sprintf("#%d %s: %s", c.SequenceNumber, c.Operation, commitText(c))
		})
	case events.KindFileAdded:
		return describeBody(event, func(f events.FileAdded) string {
			return fmt.Sprintf("%s, %s: %s", counted(f.Rows, "row"), size(f.Bytes), f.Path)
		})
	case events.KindFailure:
		return describeBody(event, func(f events.Failure) string {
			return fmt.Sprintf("%s %s at %s: %s; %s", f.Origin, map[bool]string{false: "is retrying", true: "failed"}[f.Final], f.Stage, f.Error, f.Hint)
		})
	case events.KindRecovered:
		return describeBody(event, func(r events.Recovered) string { return string(r.Origin) + " is ok again" })
	case events.KindConfig:
		return describeBody(event, func(c events.Config) string {
			text := fmt.Sprintf("revision %d", c.Revision)
			for _, adjusted := range c.Adjustments {
				text += fmt.Sprintf(", adjusted %s=%s", adjusted.Key, adjusted.Value)
			}
			return text
		})
	}
	return describeBody(event, func(j events.Job) string { return strings.TrimPrefix(event.Subject, "lakemill.job.") + ": " + j.Reason })
}
