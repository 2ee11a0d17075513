package serve

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/services/internal/control/hashkey"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// byteSize is a flag such as 512MiB.
type byteSize int64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return terminal.Size(int64(*b))
}

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	*b = byteSize(n)
	if err != nil || *b < 0 {
		return errors.New("give a size such as 512MiB or 2GiB")
	}
	return nil
}

func (p *process) addFlags(flags *pflag.FlagSet, data string, httpPort int, startTimeout time.Duration) {
	p.memory = pipeline.DefaultMemory
	flags.StringVar(&p.data, "data", data, "`folder` for scratch files, and for up's own bus and warehouse")
	flags.StringVar(&p.http.Host, "http-host", "127.0.0.1", "`address` for HTTP; any but loopback needs --http-token or --insecure")
	flags.IntVar(&p.http.Port, "http-port", httpPort, "the HTTP port; 0 takes a free one")
	flags.StringVar(&p.http.Tokens.Full, "http-token", "",
		"a bearer `token` for all of HTTP but the health checks; better given as LAKEMILL_HTTP_TOKEN")
	flags.StringVar(&p.http.Tokens.Read, "http-read-token", "", "a `token` that can only read; better given as LAKEMILL_HTTP_READ_TOKEN")
	flags.StringVar(&p.http.Tokens.Ingest, "http-ingest-token", "",
		"a `token` that can only post events; better given as LAKEMILL_HTTP_INGEST_TOKEN")
	flags.BoolVar(&p.http.Insecure, "insecure", false, "serve HTTP to anyone who reaches it, under any host name")
	flags.StringVar(&p.http.Cert, "http-cert", "", "a certificate's `file`, to serve HTTPS")
	flags.StringVar(&p.http.Key, "http-key", "", "its key's `file`")
	flags.StringVar(&p.registryURL, "schema-registry", "",
		"the `URL` of a schema registry, for lakemill.source.framing; with a password, better given as LAKEMILL_SCHEMA_REGISTRY")
	flags.StringVar(&p.hashKeyText, "hash-key", "", "the secret `key` of lakemill.transform.hash; better given as LAKEMILL_HASH_KEY")
	flags.Var(&p.memory, "memory", "the memory to stay within")
	flags.Int64Var(&p.limits.PerSubject, "ingest-max-per-subject", 0,
		fmt.Sprintf("cap on the `messages` of one ingest subject (a new stream gets %d)", bus.DefaultPerSubject))
	flags.Var(&p.ingestBytes, "ingest-max-bytes", "cap on the ingest stream (a new one gets only the server's)")
	flags.Var(&p.eventBytes, "events-max-bytes", "cap on the event stream, which then drops its oldest events")
	flags.IntVar(&p.limits.Replicas, "stream-replicas", 0, "copies of each stream in a NATS cluster (a new stream gets 1)")
	flags.DurationVar(&p.startTimeout, "start-timeout", startTimeout, "how long to wait for a bus or warehouse that is not up yet")
	flags.StringVar(&p.logLevel, "log-level", "info", "debug, info, warn or error")
}

// prepare checks the flags, and sets up the log.
func (p *process) prepare() error {
	var level slog.Level
	switch {
	case level.UnmarshalText([]byte(p.logLevel)) != nil:
		return command.Usagef("--log-level takes debug, info, warn or error, not %q", p.logLevel)
	case p.memory < 64<<20:
		return command.Usagef("--memory is %s, and must be at least 64 MiB", &p.memory)
	case p.limits.Replicas < 0 || p.limits.Replicas > 5:
		return command.Usagef("--stream-replicas takes 1 to 5")
	case p.limits.PerSubject < 0:
		return command.Usagef("--ingest-max-per-subject cannot be negative")
	}
	if err := p.CheckDomain(); err != nil {
		return err
	}
	if err := p.http.Check(); err != nil {
		return command.WrongCall(err)
	}
	var err error
	p.hashKey, err = hashkey.New(p.hashKeyText)
	if err != nil {
		return command.WrongCall(err)
	}
	if p.registryURL != "" {
		p.registry, err = schemaregistry.New(p.registryURL)
		if err != nil {
			return command.Usagef("--schema-registry: %v", err)
		}
	}
	p.limits.Bytes = int64(p.ingestBytes)
	p.limits.EventBytes = int64(p.eventBytes)
	options := &slog.HandlerOptions{Level: level}
	p.log = slog.New(slog.NewTextHandler(os.Stderr, options))
	if p.JSON {
		p.log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	fault.LogPanicsTo(p.log)
	return nil
}
