//go:build interop

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/e2e/pgtest"
)

var deployedServices = []string{"config-resolver", "table-writer", "failure-monitor", "avro-optimizer", "hook-runner", "gateway"}

// composeService is one service as `docker compose config` prints it.
type composeService struct {
	Image         string
	ContainerName string `json:"container_name"`
	Command       []string
	Environment   map[string]string
	Healthcheck   struct{ Test []string }
	Ports         []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes []struct{ Type, Source, Target string }
}

// composeConfig reads the compose file with only the given variables set. It needs no Docker engine.
func composeConfig(t testing.TB, variables ...string) (map[string]composeService, error) {
	cmd := exec.Command(tool(t, "bin/docker-compose"), "--file", "../docker-compose.yml", "--env-file", "/dev/null",
		"config", "--format", "json")
	cmd.Env = append([]string{"HOME=" + t.TempDir()}, variables...)
	p := spawn(t, cmd)
	if p.wait() != 0 {
		return nil, errors.New(p.stderr.String())
	}
	require.Empty(t, p.stderr.String())
	var project struct{ Services map[string]composeService }
	err := json.Unmarshal([]byte(p.stdout.String()), &project)
	return project.Services, err
}

// container is a process that stands in for one.
type container struct {
	*process
	// check is the command of its health check.
	check      []string
	url, token string
}

// startContainer runs a service's command and environment with a local program. Only the places
// change: hosts become loopback, ports become free ones, and mounts become local paths.
func startContainer(t testing.TB, program string, s composeService, ports map[string]string) container {
	places := []string{"//nats:", "//127.0.0.1:", "//minio:", "//127.0.0.1:", "0.0.0.0", "127.0.0.1", "8181", freePort(t)}
	for inside, local := range ports {
		places = append(places, inside, local)
	}
	for _, volume := range s.Volumes {
		if volume.Type != "bind" {
			volume.Source = t.TempDir()
		}
		places = append(places, volume.Target, volume.Source)
	}
	local := strings.NewReplacer(places...).Replace
	cmd := exec.Command(program)
	for _, arg := range s.Command {
		if arg != filepath.Base(program) {
			cmd.Args = append(cmd.Args, local(arg))
		}
	}
	cmd.Dir = t.TempDir()
	cmd.Env = environment("HOME=" + cmd.Dir)
	for name, value := range s.Environment {
		cmd.Env = append(cmd.Env, name+"="+local(value))
	}
	c := container{process: spawn(t, cmd), url: local("http://0.0.0.0:8181"), token: s.Environment["LAKEMILL_HTTP_TOKEN"]}
	for _, word := range s.Healthcheck.Test[1:] {
		c.check = append(c.check, local(word))
	}
	return c
}

func (c container) awaitHealthy() {
	c.t.Helper()
	eventually(c.t, strings.Join(c.check, " "), func() bool {
		require.True(c.t, c.running(), "%v: %s", c.cmd.Args, c.stderr.String())
		return c.isHealthy()
	})
}

// isHealthy runs a health check of lakemill's own in the container's environment. For wget or curl, it asks their URL.
func (c container) isHealthy() bool {
	if c.check[0] == "lakemill" {
		cmd := exec.Command(binary, c.check[1:]...)
		cmd.Env = c.cmd.Env
		return cmd.Run() == nil
	}
	url := c.check[len(c.check)-1]
	require.True(c.t, strings.HasPrefix(url, "http://127.0.0.1:"), url)
	response, err := http.Get(url)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (c container) api() api {
	return api{t: c.t, url: c.url, header: http.Header{"Authorization": {"Bearer " + c.token}}}
}

// awaitMetric waits for a sample for any table.
func (c container) awaitMetric(name string) {
	c.t.Helper()
	eventually(c.t, name, func() bool {
		return strings.Contains(c.api().do("GET /metrics", "").text, "\n"+name+"{")
	})
}

func TestInteropComposeFile(t *testing.T) {
	t.Parallel()
	// The token is one that NATS would take for a number.
	const token = "12e45"
	secrets := []string{"LAKEMILL_NATS_TOKEN=" + token, "MINIO_ROOT_PASSWORD=" + secretKey}
	for i, secret := range secrets {
		_, err := composeConfig(t, secrets[1-i])
		require.ErrorContains(t, err, strings.Split(secret, "=")[0], "a secret has no default")
	}
	mirrored, err := composeConfig(t, append(secrets, "LAKEMILL_IMAGE=mine:1", "NATS_IMAGE=mine:1", "MINIO_IMAGE=mine:1")...)
	require.NoError(t, err)
	services, err := composeConfig(t, secrets...)
	require.NoError(t, err)
	require.ElementsMatch(t, append([]string{"nats", "minio"}, deployedServices...), slices.Collect(maps.Keys(services)))
	for name, s := range services {
		require.Equal(t, "mine:1", mirrored[name].Image)
		require.Regexp(t, `:(local|\d+\.\d+\.\d+|RELEASE\.)`, s.Image)
		for _, port := range s.Ports {
			require.Equal(t, "127.0.0.1", port.HostIP)
		}
	}

	ports := map[string]string{"4222": freePort(t), "8222": freePort(t), "9000": freePort(t)}
	bus := startContainer(t, tool(t, "bin/nats-server"), services["nats"], ports)
	startContainer(t, tool(t, "bin/minio"), services["minio"], ports).awaitHealthy()
	bus.awaitHealthy()
	replicas := map[string]int{}
	var all, writers []container
	for _, name := range append([]string{"table-writer", "table-writer"}, deployedServices...) {
		s := services[name]
		require.True(t, s.ContainerName == "" && (len(s.Ports) == 0 || name == "gateway"), "%s could not be scaled", name)
		c := startContainer(t, binary, s, ports)
		if all, replicas[name] = append(all, c), replicas[name]+1; name == "table-writer" {
			writers = append(writers, c)
		}
	}
	for _, c := range all {
		c.awaitHealthy()
	}

	j := bareJob(t)
	j.connect("nats://127.0.0.1:"+ports["4222"], nats.Token(token))
	j.fails(1, []string{"tables"}, "Authorization Violation")
	j.env = secrets[:1]
	eventually(t, "every replica in status", func() bool { return maps.Equal(replicas, j.status().Services) })

	// With this many tables, a writer is left without one in fewer than two runs in a million.
	const tables = 36
	land := func(first, end int) {
		for i := range tables {
			j.send(fmt.Sprintf("shop.t%d", i), numbered(first, end)...)
		}
		for i := range tables {
			j.flush(fmt.Sprintf("shop.t%d", i))
		}
	}
	land(0, 20)
	for _, writer := range writers {
		writer.awaitMetric("lakemill_commits_total")
	}
	writers[0].stop()
	land(20, 40)
	for i := range tables {
		require.NoError(t, checkIDs(ask[object](j, "scan", fmt.Sprintf("shop.t%d", i)), 40))
	}
	require.Len(t, all[len(all)-1].api().ok("GET /v1/namespaces/shop/tables", "")["identifiers"], tables)
	scaledOn := kustomized(t)["ScaledObject/table-writer"].Spec.Triggers[0].Metadata["query"]
	writers[1].awaitMetric(regexp.MustCompile(`lakemill_\w+`).FindString(scaledOn))

	pg := pgtest.Start(t)
	pg.Exec("create table orders (id int primary key)", "insert into orders values (0), (1)")
	withDatabase, err := composeConfig(t, append(secrets, "COMPOSE_PROFILES=postgres", "LAKEMILL_POSTGRES="+pg.URL())...)
	require.NoError(t, err)
	source := startContainer(t, binary, withDatabase["postgres-source"], ports)
	source.awaitHealthy()
	j.awaitState("public.orders", "ok")
	j.flush("public.orders")
	require.NoError(t, checkIDs(ask[object](j, "scan", "public.orders"), 2))
	for _, c := range append([]container{source}, all...) {
		c.stop()
	}
}
