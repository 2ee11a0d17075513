package send

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/hashkey"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/lakemill/dryrun"
)

// dryRun is `lakemill publish --dry-run`.
type dryRun struct {
	*access.Flags
	enabled             bool
	configPath, hashKey string
	registryURL         string
	mostShown           int

	// largest is the size of the largest message that the bus takes, and tooLarge counts the events past it.
	largest, tooLarge int64
}

func (d *dryRun) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&d.enabled, "dry-run", false, "send nothing, and print the columns, rows and rejects that would result")
	flags.StringVar(&d.configPath, "config", "", "for --dry-run: take the settings from this `file`, with no bus")
	flags.StringVar(&d.hashKey, "hash-key", "", "for --dry-run: the `key` of lakemill.transform.hash (default: a random one)")
	flags.StringVar(&d.registryURL, "schema-registry", "", "for --dry-run: the `URL` of a schema registry")
	flags.IntVar(&d.mostShown, "show", 10, "for --dry-run: how many rows and rejects to print of each table; 0 for only the counts")
}

// checkFlags refuses those that would have no effect. A variable of the environment may be meant for another command.
func (d *dryRun) checkFlags(flags *pflag.FlagSet) error {
	if d.enabled && command.OnCommandLine(flags, "wait") {
		return command.Usagef("--dry-run commits nothing, so there is nothing to --wait for")
	}
	for _, name := range []string{"config", "hash-key", "schema-registry", "show"} {
		if !d.enabled && command.OnCommandLine(flags, name) {
			return command.Usagef("--%s goes with --dry-run", name)
		}
	}
	if d.mostShown < 0 {
		return command.Usagef("--show takes a number from 0 on")
	}
	return nil
}

func (d *dryRun) run(ctx context.Context, table events.Table, in *files) error {
	job, err := d.job(ctx)
	if err != nil {
		return err
	}
	if err := checkFormat(ctx, job, table, in); err != nil {
		return err
	}
	run, err := dryrun.New(ctx, job, table, d.mostShown)
	if err != nil {
		return err
	}
	in.bar = terminal.NewProgress("reading")
	err = d.sendAll(ctx, run, in)
	in.bar.End()
	if err != nil {
		return err
	}
	outcomes, err := run.End(ctx)
	if err != nil {
		return err
	}

	d.warnOfWhatDiffers(outcomes)
	warnOfIdleHashes(outcomes)
	err = d.print(outcomes)
	hasRejects := func(o *dryrun.Outcome) bool { return o.RejectCount > 0 }
	if d.tooLarge > 0 || slices.ContainsFunc(outcomes, hasRejects) {
		return errors.Join(err, command.QuietExit(command.ExitFailed))
	}
	return err
}

// checkFormat refuses to try what a table could not read, since publish packs events as JSON Lines.
func checkFormat(ctx context.Context, job dryrun.Job, table events.Table, in *files) error {
	s, err := job.Settings(ctx, table)
	if err != nil || in.raw {
		return err
	}
	if options := s.DecodeOptions(); options.Format == decode.JSON && !options.Framed {
		return nil
	}
	return command.Usagef("%s does not read the JSON Lines that publish makes; with --raw it sends each file as one message", table)
}

// sendAll makes a message of each event, so that a reject can be traced to its line.
func (d *dryRun) sendAll(ctx context.Context, run *dryrun.Run, in *files) error {
	var header nats.Header
	return in.read(ctx, func(event fileEvent) (err error) {
		if event.first {
			header, err = typesHeader(event.Types)
			if err != nil {
				return err
			}
		}
		if int64(len(event.JSON)) > d.largest {
			d.tooLarge++
			in.bar.Warn(fmt.Sprintf("%s: would not be sent: it has %d bytes, and the bus takes %d", event.place(), len(event.JSON), d.largest))
			return nil
		}
		return run.Send(ctx, dryrun.Message{Place: event.place(), Header: header, Body: event.JSON, Problem: event.Problem})
	})
}

func typesHeader(types map[string]string) (nats.Header, error) {
	if len(types) == 0 {
		return nats.Header{}, nil
	}
	text, err := json.Marshal(types)
	return nats.Header{events.TypesHeader: {string(text)}}, err
}

// job takes the settings from the file, or else from the running job. With a file, only --warehouse gives it any tables.
func (d *dryRun) job(ctx context.Context) (job dryrun.Job, err error) {
	key, err := hashkey.New(d.hashKey)
	if err != nil {
		return job, command.WrongCall(err)
	}
	job.HashKey = key.Bytes()
	if d.hashKey == "" {
		job.HashKey = []byte(rand.Text())
	}
	if d.registryURL != "" {
		job.Registry, err = schemaregistry.New(d.registryURL)
		if err != nil {
			return job, command.Usagef("--schema-registry: %v", err)
		}
	}

	if d.configPath == "" {
		job.Settings, err = d.runningSettings()
	} else {
		job.Settings, err = d.fileSettings()
	}
	if err != nil {
		return job, err
	}
	if d.configPath != "" && d.Warehouse == "" {
		job.Table = newTable
		return job, nil
	}

	tables, err := d.Catalog(ctx)
	job.Table = func(ctx context.Context, name events.Table) (*catalog.Table, error) {
		table, err := catalog.Read(ctx, tables, name)
		if errors.Is(err, catalog.ErrNoTable) {
			return newTable(ctx, name)
		}
		return table, err
	}
	return job, err
}

func newTable(_ context.Context, name events.Table) (*catalog.Table, error) {
	return catalog.NewTable(nil, catalog.Identity{Name: name}, catalog.NewMetadata("")), nil
}

func (d *dryRun) runningSettings() (dryrun.SettingsOf, error) {
	b, err := d.Bus()
	if err != nil {
		return nil, fault.New(fault.Retryable, err, fault.Hint(err)+", or give the settings with --config")
	}
	d.largest = b.Conn.MaxPayload()
	return func(ctx context.Context, name events.Table) (*settings.Table, error) {
		return config.Readable(ctx, b, name)
	}, nil
}

func (d *dryRun) fileSettings() (dryrun.SettingsOf, error) {
	file, err := settings.Load(d.configPath)
	if err != nil {
		return nil, err
	}
	notices, err := settings.Check(file.Entries)
	if err != nil {
		return nil, err
	}
	for _, warning := range slices.Concat(file.Warnings, notices) {
		terminal.Warn("warning: " + warning)
	}
	d.largest = bus.MaxMessage
	return func(_ context.Context, name events.Table) (*settings.Table, error) {
		resolved, err := settings.Resolve(file.Entries, name)
		if err != nil {
			return nil, err
		}
		return resolved.Table, nil
	}, nil
}

// warnOfWhatDiffers says where the real tables would get something else than is printed.
func (d *dryRun) warnOfWhatDiffers(outcomes []*dryrun.Outcome) {
	warnIf := func(applies func(*dryrun.Outcome) bool, text string) {
		if slices.ContainsFunc(outcomes, func(o *dryrun.Outcome) bool { return o.RowCount > 0 && applies(o) }) {
			terminal.Warn("note: " + text)
		}
	}
	warnIf(func(o *dryrun.Outcome) bool { return d.hashKey == "" && len(o.Settings.Transforms.Hash) > 0 },
		"the hashes are made with a random key; --hash-key gives the real ones")
	warnIf(func(o *dryrun.Outcome) bool { return len(o.Settings.RecordKey) > 0 }, "a dry run does not merge the events of one key")
	warnIf(func(o *dryrun.Outcome) bool { return o.Exists && len(o.Settings.DedupeBy) > 0 },
		"a dry run finds duplicates among these events only, and not among the table's rows")
	warnIf(func(o *dryrun.Outcome) bool { return len(o.Settings.PreHooks) > 0 }, "a dry run runs no hooks")
}

// warnOfIdleHashes names each path to hash that is no column of any table, since a slip in one would leave a field in the clear.
func warnOfIdleHashes(outcomes []*dryrun.Outcome) {
	found := map[transform.Path]bool{}
	for _, o := range outcomes {
		if o.RowCount == 0 {
			continue
		}
		for _, path := range o.Settings.Transforms.Hash {
			found[path] = found[path] || o.HasField(path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(found)) {
		if !found[path] {
			terminal.Warn(fmt.Sprintf("warning: no row has %s to hash; check how it is spelled", path))
		}
	}
}
