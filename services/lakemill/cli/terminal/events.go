package terminal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// PrintEvents prints a subscription's events until the context ends.
func PrintEvents(ctx context.Context, subscription *client.Subscription, asJSON bool) error {
	for {
		event, err := subscription.Next(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if !asJSON {
			PrintEvent(event)
			continue
		}
		fields := map[string]json.RawMessage{}
		if json.Unmarshal(event.Body, &fields) != nil || fields == nil {
			continue
		}
		fields["event"], _ = json.Marshal(event.Kind) // text always encodes
		fields["subject"], _ = json.Marshal(event.Subject)
		if err := PrintJSON(fields); err != nil {
			return err
		}
	}
}

// PrintEvent prints an event as one line for people.
func PrintEvent(event client.Event) {
	colours := map[events.Kind]Colour{events.KindFailure: Red, events.KindJob: Red, events.KindConfig: Yellow, events.KindRecovered: Green}
	kind := Paint(colours[event.Kind], fmt.Sprintf("%-10s", event.Kind))
	table := cmp.Or(string(event.Table), "all tables")
	fmt.Printf("%s  %s  %s  %s\n", time.Now().Format(time.TimeOnly), kind, table, printable(eventText(event)))
}

func describeBody[T any](event client.Event, text func(T) string) string {
	var body T
	if json.Unmarshal(event.Body, &body) != nil {
		return Shorten(string(event.Body), 200)
	}
	return text(body)
}

func eventText(event client.Event) string {
	switch event.Kind {
	case events.KindCommit:
		return describeBody(event, func(c events.Commit) string {
			return fmt.Sprintf("#%d %s: %s", c.SequenceNumber, c.Operation, CommitText(c))
		})
	case events.KindFileAdded:
		return describeBody(event, func(f events.FileAdded) string {
			return fmt.Sprintf("%s, %s: %s", Counted(f.Rows, "row"), Size(f.Bytes), f.Path)
		})
	case events.KindFailure:
		return describeBody(event, func(f events.Failure) string {
			state := "is retrying"
			if f.Final {
				state = "failed"
			}
			return fmt.Sprintf("%s %s at %s: %s; %s", f.Origin, state, f.Stage, f.Error, f.Hint)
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

// CommitText says what a commit did.
func CommitText(c events.Commit) string {
	text := fmt.Sprintf("%s in %s", Counted(c.AddedRows, "row"), Counted(c.AddedFiles, "file"))
	switch {
	case c.Cause == events.CauseRewind || c.Cause == events.CauseRollback:
		text = string(c.Cause)
	case c.Cause != "":
		text = fmt.Sprintf("%s: %s removed", c.Cause, Counted(c.RemovedRows, "row"))
	case c.StagedRows > 0:
		text = Counted(c.StagedRows, "row") + " staged for the end of a load"
	case c.Operation == "replace", c.AddedRows == 0 && c.AddedFiles > 0 && c.RemovedFiles > 0:
		text = fmt.Sprintf("%s rewritten as %s", Counted(c.RemovedFiles, "file"), humanize.Comma(c.AddedFiles))
	case c.AddedRows == 0 && c.RemovedFiles > 0:
		text = Counted(c.RemovedFiles, "file") + " removed"
	case c.AddedRows == 0 && c.AddedFiles == 0:
		text = "no rows"
	case c.RemovedFiles > 0:
		text += fmt.Sprintf(", %s replaced", Counted(c.RemovedFiles, "file"))
	}
	if c.Undone != nil {
		text += undoneText(c)
	}
	if c.Origin == events.OriginOutside {
		text += ", by an engine"
	}
	if c.Rejected > 0 {
		text += fmt.Sprintf(", %s rejected", humanize.Comma(c.Rejected))
	}
	if c.Filtered > 0 {
		text += fmt.Sprintf(", %s filtered", humanize.Comma(c.Filtered))
	}
	if c.Duplicates > 0 {
		text += fmt.Sprintf(", %s dropped", Counted(c.Duplicates, "duplicate"))
	}
	if c.Routed > 0 {
		text += fmt.Sprintf(", %s routed", humanize.Comma(c.Routed))
	}
	if c.Rescued > 0 {
		text += fmt.Sprintf(", %s rescued", Counted(c.Rescued, "value"))
	}
	for _, key := range slices.Sorted(maps.Keys(c.CommitInfo.Tags)) {
		text += fmt.Sprintf(", %s=%s", key, c.CommitInfo.Tags[key])
	}
	return text
}
