// Package access is how a command reaches the bus, the services and the warehouse, by the flags that all commands share.
package access

import (
	"cmp"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// DefaultNATS is the bus of a command that is given no --nats.
const DefaultNATS = "nats://127.0.0.1:4222"

// Flags is the flags that every command has: how to reach the bus and the warehouse, and whether to print JSON.
type Flags struct {
	// NATS and warehouse are "" if they were not given.
	NATS        string
	Domain      string
	Warehouse   string
	RESTCatalog catalog.Options
	JSON        bool

	creds, token, ca, cert, key string
	s3Credentials               string
	conn                        *nats.Conn
}

// NATSToken is the value of --nats-token.
func (a *Flags) NATSToken() string { return a.token }

// HasNATSFiles reports whether a credentials file or a file for TLS was given.
func (a *Flags) HasNATSFiles() bool { return cmp.Or(a.creds, a.ca, a.cert) != "" }

// MayUseBus is false if only --warehouse was given, since a bus at the default address may then be another job's.
func (a *Flags) MayUseBus() bool { return a.NATS != "" || a.Warehouse == "" }

// Declare declares the flags.
func (a *Flags) Declare(flags *pflag.FlagSet) {
	flags.StringVar(&a.NATS, "nats", "", "the bus's `URL`, or several with commas (default "+DefaultNATS+"; for up, an embedded one)")
	flags.StringVar(&a.Domain, "nats-domain", "", "the JetStream `domain` that has lakemill's streams, as from behind a leaf node")
	flags.StringVar(&a.creds, "nats-creds", "", "a NATS credentials `file`")
	flags.StringVar(&a.token, "nats-token", "",
		"a NATS `token`, which up's embedded server then asks for; better given as LAKEMILL_NATS_TOKEN")
	flags.StringVar(&a.ca, "nats-ca", "", "the `file` of the authority that signed the NATS server's certificate")
	flags.StringVar(&a.cert, "nats-cert", "", "a client certificate's `file`, for NATS servers that ask for one")
	flags.StringVar(&a.key, "nats-key", "", "its key's `file`")
	flags.StringVar(&a.Warehouse, "warehouse", "", "where the tables are: a `path`, or s3://bucket/prefix")
	flags.StringVar(&a.s3Credentials, "s3-credentials", "env", "`source` of the AWS keys: env (variables or profile) or iam (instance or pod)")
	declareCatalog(flags, &a.RESTCatalog)
	flags.BoolVar(&a.JSON, "json", false, "print one JSON object a line")
}
