package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const defaultNATS = "nats://127.0.0.1:4222"

// access is the flags that every command has: how to reach the bus and the warehouse.
type access struct {
	nats, warehouse, s3Credentials string
	creds, token, ca, cert, key    string
	domain                         string
	outside                        catalog.Options
	json                           bool
	conn                           *nats.Conn
}

func (a *access) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&a.nats, "nats", "", "the bus's `URL`, or several with commas (default "+defaultNATS+"; for up, an embedded one)")
	flags.StringVar(&a.domain, "nats-domain", "", "the JetStream `domain` that has lakemill's streams, as from behind a leaf node")
	flags.StringVar(&a.creds, "nats-creds", "", "a NATS credentials `file`")
	flags.StringVar(&a.token, "nats-token", "", "a NATS `token`, which up's embedded server then asks for; better given as LAKEMILL_NATS_TOKEN")
	flags.StringVar(&a.ca, "nats-ca", "", "the `file` of the authority that signed the NATS server's certificate")
	flags.StringVar(&a.cert, "nats-cert", "", "a client certificate's `file`, for NATS servers that ask for one")
	flags.StringVar(&a.key, "nats-key", "", "its key's `file`")
	flags.StringVar(&a.warehouse, "warehouse", "", "where the tables are: a `path`, or s3://bucket/prefix")
	flags.StringVar(&a.s3Credentials, "s3-credentials", "env", "`source` of the S3 keys: env (variables or profile) or iam (instance or pod)")
	flags.StringVar(&a.outside.URL, "catalog", "", "the `URL` of an outside Iceberg REST catalog to keep the tables in")
	flags.StringVar(&a.outside.Warehouse, "catalog-warehouse", "", "the `name` of the warehouse to ask that catalog for")
	flags.StringVar(&a.outside.Token, "catalog-token", "", "its bearer `token`; better given as LAKEMILL_CATALOG_TOKEN")
	flags.StringVar(&a.outside.Credential, "catalog-credential", "", "OAuth2 client credentials as `ID:SECRET`; better given as LAKEMILL_CATALOG_CREDENTIAL")
	flags.StringVar(&a.outside.TokenURL, "catalog-token-url", "", "the `URL` that gives tokens for them (default the catalog's /v1/oauth/tokens)")
	flags.StringVar(&a.outside.Scope, "catalog-scope", "catalog", "the `scope` to ask for, such as PRINCIPAL_ROLE:ALL")
	flags.BoolVar(&a.json, "json", false, "print one JSON object a line")
}

var userInfo = regexp.MustCompile(`(^|,|://)[^,/]*@`)

// natsURL is fit to be shown.
func (a *access) natsURL() string {
	return userInfo.ReplaceAllString(cmp.Or(a.nats, defaultNATS), "$1")
}

// connect returns the one connection, which lasts as long as the process.
func (a *access) connect(name string) (*nats.Conn, error) {
	if a.conn != nil {
		return a.conn, nil
	}
	if err := a.checkDomain(); err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name("lakemill " + name), nats.MaxReconnects(-1), nats.ReconnectWait(200 * time.Millisecond), nats.PingInterval(5 * time.Second),
		nats.IgnoreAuthErrorAbort(), nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				fmt.Fprintln(os.Stderr, "lakemill:", err)
			}
		}),
	}
	identity, err := a.identity()
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(cmp.Or(a.nats, defaultNATS), append(options, identity...)...)
	if a.conn = conn; err == nil {
		return conn, nil
	}
	_, network := errors.AsType[*net.OpError](err)
	problem := fmt.Errorf("cannot connect to NATS at %s: %s", a.natsURL(), userInfo.ReplaceAllString(strings.TrimPrefix(err.Error(), "nats: "), "$1"))
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fault.New(fault.Permanent, problem, "give --nats-creds, --nats-token, or a user and password in --nats, that the server knows")
	case strings.Contains(err.Error(), "tls:"), errors.Is(err, nats.ErrSecureConnWanted):
		return nil, fault.New(fault.Permanent, problem, "check --nats-ca, --nats-cert and --nats-key against the server's TLS settings")
	case errors.Is(err, nats.ErrNoServers), errors.Is(err, io.EOF), network:
		return nil, fault.New(fault.Retryable, problem, "start it (`lakemill up` has one), or correct --nats")
	}
	return nil, fault.New(fault.Permanent, problem, "set --nats to a URL such as "+defaultNATS)
}

func (a *access) checkDomain() error {
	if strings.ContainsAny(a.domain, ".*> \t\r\n") {
		return fault.New(fault.Permanent, usagef("%q is not a domain's name", a.domain), "give --nats-domain a name with no dot, wildcard or space")
	}
	return nil
}

// identity is the options by which the two sides know each other.
func (a *access) identity() (options []nats.Option, err error) {
	for flag, path := range map[string]string{"creds": a.creds, "ca": a.ca, "cert": a.cert, "key": a.key} {
		if _, err := os.ReadFile(path); path != "" && err != nil {
			return nil, fault.New(fault.Permanent, usageError{err}, "correct --nats-"+flag)
		}
	}
	if (a.cert == "") != (a.key == "") {
		return nil, fault.New(fault.Permanent, usagef("--nats-cert and --nats-key go together"), "")
	}
	add := func(given string, option nats.Option) {
		if given != "" {
			options = append(options, option)
		}
	}
	add(a.creds, nats.UserCredentials(a.creds))
	add(a.token, nats.Token(a.token))
	add(a.ca, nats.RootCAs(a.ca))
	add(a.cert, nats.ClientCert(a.cert, a.key))
	return options, nil
}

func (a *access) bus() (*bus.Bus, error) {
	conn, err := a.connect("command")
	if err != nil {
		return nil, err
	}
	return bus.NewInDomain(conn, a.domain, bus.Limits{}, slog.New(slog.DiscardHandler))
}

// client tells the user, once for each reason, why a call takes long.
func (a *access) client() (*client.Client, error) {
	conn, err := a.connect("command")
	if err != nil {
		return nil, err
	}
	c, err := client.NewInDomain(conn, a.domain)
	if err != nil {
		return nil, err
	}
	var since, toldAt time.Time
	c.Waiting = func(reason string) {
		if since = cmp.Or(since, time.Now()); time.Since(since) > 2*time.Second && time.Since(toldAt) > 30*time.Second {
			warn("waiting: " + reason)
			toldAt = time.Now()
		}
	}
	return c, nil
}
