package access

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

	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

var userInfo = regexp.MustCompile(`(^|,|://)[^,/]*@`)

// NATSURL is the bus's address without any user or password, fit to be shown.
func (a *Flags) NATSURL() string {
	return userInfo.ReplaceAllString(cmp.Or(a.NATS, DefaultNATS), "$1")
}

// Connect returns the one connection, which lasts as long as the process.
func (a *Flags) Connect(name string) (*nats.Conn, error) {
	if a.conn != nil {
		return a.conn, nil
	}
	if err := a.CheckDomain(); err != nil {
		return nil, err
	}
	options := []nats.Option{
		nats.Name("lakemill " + name),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(200 * time.Millisecond),
		nats.PingInterval(5 * time.Second),
		nats.IgnoreAuthErrorAbort(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				fmt.Fprintln(os.Stderr, "lakemill:", err)
			}
		}),
	}
	identity, err := a.identity()
	if err != nil {
		return nil, err
	}
	conn, err := nats.Connect(cmp.Or(a.NATS, DefaultNATS), append(options, identity...)...)
	if err != nil {
		return nil, a.explainNoConnection(err)
	}
	a.conn = conn
	return conn, nil
}

// explainNoConnection gives an error of nats.Connect its hint, and takes any password out of it.
func (a *Flags) explainNoConnection(err error) error {
	reason := userInfo.ReplaceAllString(strings.TrimPrefix(err.Error(), "nats: "), "$1")
	problem := fmt.Errorf("cannot connect to NATS at %s: %s", a.NATSURL(), reason)
	_, isNetworkError := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return fault.New(fault.Permanent, problem, "give --nats-creds, --nats-token, or a user and password in --nats, that the server knows")
	case strings.Contains(err.Error(), "tls:"), errors.Is(err, nats.ErrSecureConnWanted):
		return fault.New(fault.Permanent, problem, "check --nats-ca, --nats-cert and --nats-key against the server's TLS settings")
	case errors.Is(err, nats.ErrNoServers), errors.Is(err, io.EOF), isNetworkError:
		return fault.New(fault.Retryable, problem, "start it (`lakemill up` has one), or correct --nats")
	}
	return fault.New(fault.Permanent, problem, "set --nats to a URL such as "+DefaultNATS)
}

// CheckDomain refuses a --nats-domain that cannot be a token of a subject.
func (a *Flags) CheckDomain() error {
	if strings.ContainsAny(a.Domain, ".*> \t\r\n") {
		return fault.New(fault.Permanent, command.Usagef("%q is not a domain's name", a.Domain),
			"give --nats-domain a name with no dot, wildcard or space")
	}
	return nil
}

// identity returns the options for credentials and TLS.
func (a *Flags) identity() (options []nats.Option, err error) {
	for flag, path := range map[string]string{"creds": a.creds, "ca": a.ca, "cert": a.cert, "key": a.key} {
		if _, err := os.ReadFile(path); path != "" && err != nil {
			return nil, fault.New(fault.Permanent, command.WrongCall(err), "correct --nats-"+flag)
		}
	}
	if (a.cert == "") != (a.key == "") {
		return nil, fault.New(fault.Permanent, command.Usagef("--nats-cert and --nats-key go together"), "")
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

// Bus connects a command to the bus.
func (a *Flags) Bus() (*bus.Bus, error) {
	conn, err := a.Connect("command")
	if err != nil {
		return nil, err
	}
	return bus.NewInDomain(conn, a.Domain, bus.Limits{}, slog.New(slog.DiscardHandler))
}

// Client returns the public Go client, set to tell the user now and then why a call takes long.
func (a *Flags) Client() (*client.Client, error) {
	conn, err := a.Connect("command")
	if err != nil {
		return nil, err
	}
	c, err := client.NewInDomain(conn, a.Domain)
	if err != nil {
		return nil, err
	}
	var waitingSince, toldAt time.Time
	c.Waiting = func(reason string) {
		if waitingSince.IsZero() {
			waitingSince = time.Now()
		}
		if time.Since(waitingSince) > 2*time.Second && time.Since(toldAt) > 30*time.Second {
			terminal.Warn("waiting: " + reason)
			toldAt = time.Now()
		}
	}
	return c, nil
}
