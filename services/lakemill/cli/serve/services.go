package serve

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	avrooptimizer "github.com/lakemill/lakemill/services/avro-optimizer"
	configresolver "github.com/lakemill/lakemill/services/config-resolver"
	failuremonitor "github.com/lakemill/lakemill/services/failure-monitor"
	"github.com/lakemill/lakemill/services/gateway"
	hookrunner "github.com/lakemill/lakemill/services/hook-runner"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	tablewriter "github.com/lakemill/lakemill/services/table-writer"
)

// definition is a service with the flags that are its own.
type definition struct {
	addFlags func(*pflag.FlagSet)
	// build gives a service with no Run if the flags do not ask for it. That is so only for postgres-source.
	build func() (service.Service, error)
}

// definitions are in the order in which the services need each other.
func definitions(configPath *string, fallback func() *settings.File) []definition {
	plain := func(s service.Service) definition {
		return definition{func(*pflag.FlagSet) {}, func() (service.Service, error) { return s, nil }}
	}
	return []definition{
		{
			func(flags *pflag.FlagSet) {
				flags.StringVar(configPath, "config", "", "a .properties `file` with the settings")
			},
			func() (service.Service, error) {
				if *configPath == "" {
					return configresolver.New(fallback()), nil
				}
				file, err := settings.Load(*configPath)
				return configresolver.New(&file), err
			},
		},
		hookDefinition(),
		plain(failuremonitor.Service),
		plain(avrooptimizer.Service),
		plain(tablewriter.Service),
		gatewayDefinition(),
		postgresDefinition(),
	}
}

func gatewayDefinition() definition {
	var options gateway.Options
	return definition{
		func(flags *pflag.FlagSet) {
			flags.StringVar(&options.PublicURL, "public-url", "", "the gateway's `URL` as engines reach it, for describe --sql")
			flags.StringVar(&options.S3Endpoint, "public-s3-url", "",
				"the store's `URL` as engines reach it (default the gateway's own AWS_ENDPOINT_URL)")
		},
		func() (s service.Service, err error) {
			for _, address := range []string{options.PublicURL, options.S3Endpoint} {
				if address != "" && !isPublicURL(address) {
					return s, command.Usagef("--public-url and --public-s3-url take a URL such as https://lake.example.com, " +
						"with no password in it")
				}
			}
			return gateway.New(options), nil
		},
	}
}

func isPublicURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && parsed.User == nil && strings.HasPrefix(parsed.Scheme, "http")
}

func hookDefinition() definition {
	var options hookrunner.Options
	return definition{
		func(flags *pflag.FlagSet) {
			flags.StringVar(&options.Dir, "hooks-dir", "", "the `folder` of the programs that exec: hooks may name")
			flags.StringSliceVar(&options.Hosts, "hook-hosts", nil, "the `hosts` that webhooks may name, each with or without a port")
			flags.StringVar(&options.Secret, "hook-secret", "", "signs the requests to webhooks; better given as LAKEMILL_HOOK_SECRET")
		},
		func() (s service.Service, err error) {
			if options.Dir != "" {
				if info, err := os.Stat(options.Dir); err != nil || !info.IsDir() {
					return s, command.Usagef("--hooks-dir: there is no folder %s", options.Dir)
				}
				options.Dir, err = filepath.Abs(options.Dir)
			}
			if slices.ContainsFunc(options.Hosts, func(host string) bool { return strings.ContainsAny(host, "/*") }) {
				return s, command.Usagef("--hook-hosts takes hosts such as hooks.example.com or 127.0.0.1:8080, not URLs or patterns")
			}
			return hookrunner.New(options), err
		},
	}
}

// serviceCommands has a command for each service, which runs it alone.
func serviceCommands(a *access.Flags) []*cobra.Command {
	var commands []*cobra.Command
	for _, d := range definitions(new(string), func() *settings.File { return nil }) {
		p := &process{Flags: a}
		unconfigured, _ := d.build() // with no flags set it cannot fail
		name := unconfigured.Name
		cmd := &cobra.Command{
			Use: name, Short: unconfigured.Description, Args: command.Arguments(0, 0),
			Example: "  lakemill " + name + " --nats nats://127.0.0.1:4222 --warehouse s3://lake/warehouse",
			RunE: func(cmd *cobra.Command, _ []string) error {
				s, err := d.build()
				if err != nil {
					return err
				}
				if s.Run == nil {
					return command.Usagef("%s needs --postgres URL", name)
				}
				if err := p.prepare(); err != nil {
					return err
				}
				if a.Warehouse == "" {
					return command.Usagef("%s needs --warehouse, the same for every service", name)
				}
				return p.run(cmd.Context(), name, []service.Service{s}, func(_ context.Context, r running) error {
					p.log.Info("ready", "service", name, "nats", a.NATSURL(), "warehouse", r.store.URL(""), "http", r.httpURL)
					return nil
				})
			},
		}
		data := filepath.Join(os.TempDir(), fmt.Sprintf("lakemill-%d", os.Getuid()))
		httpPort := 0
		if name == service.Gateway {
			httpPort = 8181
		}
		p.addFlags(cmd.Flags(), data, httpPort, 2*time.Minute)
		d.addFlags(cmd.Flags())
		commands = append(commands, cmd)
	}
	return commands
}
