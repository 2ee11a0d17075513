package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// up is the process that runs every service, and unless --nats is given a NATS server too.
type up struct {
	process
	config, sync, natsHost string
	natsPort               int
	demo                   bool
}

func upCommand(a *access.Flags) *cobra.Command {
	u := &up{process: process{Flags: a}}
	all := definitions(&u.config, func() *settings.File {
		if u.demo {
			return demoSettings()
		}
		return nil
	})
	cmd := &cobra.Command{
		Use: "up", Short: "Runs every service in one process.", Args: command.Arguments(0, 0),
		Long: "Runs every service in one process. With no flags it embeds NATS, and keeps the tables in a folder.",
		Example: "  lakemill up --demo\n" +
			"  lakemill up --config lakemill.properties --nats nats://127.0.0.1:4222 --warehouse s3://lake/warehouse",
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, flag := range []string{"nats-host", "nats-port", "sync"} {
				if a.NATS != "" && cmd.Flags().Changed(flag) {
					return command.Usagef("--%s is for the embedded server, which --nats replaces; leave out one of them", flag)
				}
			}
			if !cmd.Flags().Changed("stay-up") {
				u.stayUp = u.demo
			}
			var services []service.Service
			for _, d := range all {
				built, err := d.build()
				if err != nil {
					return err
				}
				if built.Run != nil {
					services = append(services, built)
				}
			}
			return u.run(cmd.Context(), services)
		},
	}
	flags := cmd.Flags()
	u.addFlags(flags, "./lakemill-data", 8181, 3*time.Second)
	flags.StringVar(&u.natsHost, "nats-host", "127.0.0.1", "the embedded server's `address`; any but loopback needs --nats-token")
	flags.IntVar(&u.natsPort, "nats-port", 4222, "the embedded server's port; 0 takes a free one")
	flags.StringVar(&u.sync, "sync", "1s", "how often the embedded server forces acknowledged events to disk: a `duration`, or always")
	flags.BoolVar(&u.demo, "demo", false, "publish generated shop events, and show what happens to them")
	flags.BoolVar(&u.stayUp, "stay-up", false, "on a halt, pause the writers and keep the rest running (default with --demo)")
	for _, d := range all {
		d.addFlags(flags)
	}
	return cmd
}

func (u *up) run(ctx context.Context, services []service.Service) error {
	if err := u.prepare(); err != nil {
		return err
	}
	u.Warehouse = cmp.Or(u.Warehouse, filepath.Join(u.data, "warehouse"))
	if u.NATS == "" {
		stop, err := u.embed()
		if err != nil {
			return err
		}
		defer stop()
	}
	return u.process.run(ctx, "up", services, func(ctx context.Context, r running) error {
		u.greet(r)
		if u.demo {
			return runDemo(ctx, r.bus.Conn, u.Domain, u.JSON)
		}
		return nil
	})
}

// embed starts the embedded NATS server, and points the process at it.
func (u *up) embed() (stop func(), err error) {
	options := bus.EmbeddedOptions{
		Host:   u.natsHost,
		Token:  u.NATSToken(),
		Port:   u.natsPort,
		Domain: u.Domain,
		Dir:    filepath.Join(u.data, "nats"),
	}
	if u.NATSToken() == "" && !web.IsLoopback(u.natsHost) {
		return nil, command.Usagef("on %s anyone could publish and change the settings; set --nats-token, or leave out --nats-host", u.natsHost)
	}
	if u.HasNATSFiles() {
		return nil, command.Usagef("the embedded server takes only --nats-token; for credentials files and TLS, run nats-server and give --nats")
	}
	if u.sync != "always" {
		options.Sync, err = time.ParseDuration(u.sync)
		if err != nil || options.Sync <= 0 {
			return nil, command.Usagef("--sync takes a duration such as 1s, or always, not %q", u.sync)
		}
	}
	if u.natsPort < 0 || u.natsPort > 65535 {
		return nil, command.Usagef("--nats-port takes 0 to 65535")
	}
	claim, err := claimFolder(options.Dir)
	if err != nil {
		return nil, err
	}
	server, err := bus.StartEmbedded(options, u.log)
	if err != nil {
		return nil, errors.Join(err, claim.Close())
	}
	u.NATS = server.URL()
	// The server caches the blocks of the stream that are being read and written.
	u.extraMemory = min(int64(u.memory)/3, 256<<20)
	return func() {
		server.Stop()
		_ = claim.Close()
	}, nil
}

// claimFolder keeps a second server from the same streams, which would damage them. The lock ends
// with the process, however that ends.
func claimFolder(folder string) (*os.File, error) {
	err := os.MkdirAll(folder, 0o750)
	var file *os.File
	if err == nil {
		file, err = os.OpenFile(filepath.Join(folder, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		return nil, fault.New(fault.Permanent, err, "point --data at a folder that can be written")
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, fault.Permanentf("stop it, or choose another --data, --nats-port and --http-port",
			"another lakemill is using %s: %w", filepath.Dir(folder), errors.Join(err, file.Close()))
	}
	return file, nil
}

func (u *up) greet(r running) {
	if u.JSON {
		_ = terminal.PrintJSON(map[string]string{"nats": u.NATSURL(), "warehouse": r.store.URL(""), "http": r.httpURL})
		return
	}
	call := os.Args[0]
	if u.NATSURL() != access.DefaultNATS {
		call += " --nats " + u.NATSURL()
	}
	if u.Domain != "" {
		call += " --nats-domain " + u.Domain
	}
	fmt.Printf("lakemill %s is up.\n\n  bus        %s\n  warehouse  %s\n  catalog    %s\n  status     %s\n\nTry, in another terminal:\n\n",
		command.Version, u.NATSURL(), r.store.URL(""), cmp.Or(u.RESTCatalog.URL, r.httpURL), r.httpURL)
	if u.demo {
		fmt.Printf("  %s scan shop.orders --limit 5\n\n", call)
	} else {
		fmt.Printf("  echo '{\"id\":1}' | %s publish hello --wait\n  %[1]s scan hello\n\n", call)
	}
}
