//go:build interop

package e2e

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lakemill/lakemill/e2e/pgtest"
)

type httpProbe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

// objectReference names a ConfigMap or a Secret, and for one variable also its key.
type objectReference struct {
	Name, Key string
	Optional  bool
}

type podContainer struct {
	Image string
	Args  []string
	Env   []struct {
		Name, Value string
		From        struct {
			Secret objectReference `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	EnvFrom []struct {
		ConfigMap objectReference `yaml:"configMapRef"`
		Secret    objectReference `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Liveness  httpProbe `yaml:"livenessProbe"`
	Readiness httpProbe `yaml:"readinessProbe"`
	Resources struct{ Limits map[string]string }
}

type podSpec struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []podContainer
	Volumes    []struct {
		Name      string
		ConfigMap objectReference `yaml:"configMap"`
	}
}

// manifest has what the tests read of a Kubernetes object, and the whole of it as text.
type manifest struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name, Namespace string }
	Data       map[string]string
	Spec       struct {
		Triggers []struct{ Metadata map[string]string }
		Template struct{ Spec podSpec }
	}
	text string
}

func parseManifests(t testing.TB, text string) map[string]manifest {
	all := map[string]manifest{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		whole, err := yaml.Marshal(&document)
		require.NoError(t, err)
		m := manifest{text: string(whole)}
		require.NoError(t, document.Decode(&m))
		all[m.Kind+"/"+m.Metadata.Name] = m
	}
}

// kustomized returns the built objects by kind and name. It takes in postgres.yaml, as the comment there tells a user to.
func kustomized(t testing.TB) map[string]manifest {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../deployments/kubernetes")))
	path := filepath.Join(dir, "kustomization.yaml")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(text), "# - postgres.yaml", "- postgres.yaml", 1)), 0o644))

	p := spawn(t, exec.Command(tool(t, "bin/kustomize"), "build", dir))
	require.Zero(t, p.wait(), p.stderr.String())
	require.Empty(t, p.stderr.String())
	return parseManifests(t, p.stdout.String())
}

// node stands in for a kubelet: it runs a pod's container as a local process.
type node struct {
	t       testing.TB
	objects map[string]manifest
	secrets map[string]map[string]string
	// places are pairs of an address in the cluster and the local one that replaces it.
	places []string
}

// expand replaces each $(NAME) with the value of a variable, which must be set by then.
func (n node) expand(text string, variables map[string]string) string {
	return regexp.MustCompile(`\$\(\w+\)`).ReplaceAllStringFunc(text, func(found string) string {
		name := strings.Trim(found, "$()")
		require.Contains(n.t, variables, name)
		return variables[name]
	})
}

func (n node) variables(c podContainer) map[string]string {
	variables := map[string]string{}
	for _, from := range c.EnvFrom {
		maps.Copy(variables, n.objects["ConfigMap/"+from.ConfigMap.Name].Data)
		maps.Copy(variables, n.secrets[from.Secret.Name])
	}
	for _, variable := range c.Env {
		secret := variable.From.Secret
		if secret.Name == "" {
			variables[variable.Name] = n.expand(variable.Value, variables)
			continue
		}
		value, found := n.secrets[secret.Name][secret.Key]
		require.True(n.t, found || secret.Optional, "the pod needs %v", secret)
		variables[variable.Name] = value
	}
	return variables
}

// mounts makes a folder for each volume, and returns pairs of a path in the container and its folder.
func (n node) mounts(pod podSpec) (places []string) {
	folders := map[string]string{}
	for _, volume := range pod.Volumes {
		folders[volume.Name] = n.t.TempDir()
		for name, text := range n.objects["ConfigMap/"+volume.ConfigMap.Name].Data {
			require.NoError(n.t, os.WriteFile(filepath.Join(folders[volume.Name], name), []byte(text), 0o644))
		}
	}
	for _, mount := range pod.Containers[0].Mounts {
		places = append(places, mount.Path, folders[mount.Name])
	}
	return places
}

// start runs a Deployment's container with its own arguments and variables, and waits until both of its probes pass.
func (n node) start(name string) container {
	pod := n.objects["Deployment/"+name].Spec.Template.Spec
	c := pod.Containers[0]
	variables := n.variables(c)
	require.Equal(n.t, c.Ports[0].Number, variables["LAKEMILL_HTTP_PORT"])
	variables["LAKEMILL_HTTP_HOST"] = "127.0.0.1"
	variables["LAKEMILL_HTTP_PORT"] = freePort(n.t)

	local := strings.NewReplacer(append(n.mounts(pod), n.places...)...).Replace
	cmd := exec.Command(binary)
	for _, arg := range c.Args {
		cmd.Args = append(cmd.Args, local(n.expand(arg, variables)))
	}
	cmd.Dir = n.t.TempDir()
	cmd.Env = environment("HOME=" + cmd.Dir)
	for variable, value := range variables {
		cmd.Env = append(cmd.Env, variable+"="+local(value))
	}
	started := container{process: spawn(n.t, cmd), url: "http://127.0.0.1:" + variables["LAKEMILL_HTTP_PORT"]}
	for _, probe := range []httpProbe{c.Liveness, c.Readiness} {
		require.Equal(n.t, c.Ports[0].Name, probe.HTTPGet.Port)
		started.check = []string{started.url + probe.HTTPGet.Path}
		started.awaitHealthy()
	}
	return started
}

func TestInteropKubernetesManifests(t *testing.T) {
	t.Parallel()
	n, j := node{t: t, objects: kustomized(t)}, bareJob(t)
	for _, name := range append([]string{"postgres-source"}, deployedServices...) {
		pod := n.objects["Deployment/"+name].Spec.Template.Spec
		require.Len(t, pod.Containers, 1, name)
		c := pod.Containers[0]
		require.Equal(t, "lakemill:minimal", c.Image)
		require.Equal(t, name, c.Args[0])
		require.Equal(t, "/healthz", c.Liveness.HTTPGet.Path)
		require.Equal(t, "/readyz", c.Readiness.HTTPGet.Path)
		require.NotEmpty(t, c.Resources.Limits["memory"])
		require.Greater(t, pod.Grace, 25)

		// The binary passes over a variable that it does not know, so running it would not show a misspelled one.
		variables := maps.Clone(n.objects["ConfigMap/"+c.EnvFrom[0].ConfigMap.Name].Data)
		for _, variable := range c.Env {
			variables[variable.Name] = variable.Value
		}
		help := j.run(name, "--help")
		for variable := range variables {
			if flag, ours := strings.CutPrefix(variable, "LAKEMILL_"); ours {
				require.Contains(t, help, "--"+strings.ToLower(strings.ReplaceAll(flag, "_", "-"))+" ")
			}
		}
	}
}

// The secrets are those that docs/deployment.md has the user make.
func TestInteropKubernetesContainersRunAJob(t *testing.T) {
	t.Parallel()
	bus, store, pg := newGuardedBus(t), newMinIO(t), pgtest.Start(t)
	pg.Exec("create table orders (id int primary key)", "insert into orders values (0), (1)")
	n := node{t: t, objects: kustomized(t), places: []string{"nats:4222", "127.0.0.1:" + bus.port, "minio:9000", store.address}}
	n.secrets = map[string]map[string]string{
		"lakemill-nats":     {},
		"lakemill-s3":       {"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey},
		"lakemill-http":     {"token": "for-all", "read-token": "to-read", "ingest-token": "to-ingest"},
		"lakemill-postgres": {"url": pg.URL()},
	}
	containers := map[string]container{}
	for _, name := range append(deployedServices, "postgres-source") {
		n.secrets["lakemill-nats"][passwordVariable(name)] = "secret-of-" + name
		containers[name] = n.start(name)
	}

	gateway, operator := api{t: t, url: containers["gateway"].url}, bus.as("operator")
	gateway.refuses(http.StatusUnauthorized, "GET /v1/namespaces", "")
	gateway.with("Authorization", "Bearer to-ingest").ok("POST /ingest/shop.orders", strings.Join(numbered(0, 20), "\n"))
	operator.flush("shop.orders")
	require.NoError(t, checkIDs(ask[object](operator, "scan", "shop.orders"), 20))
	gateway.with("Authorization", "Bearer to-read").ok("GET "+tableRoute("shop.orders"), "")
	operator.awaitState("public.orders", "ok")
	operator.flush("public.orders")
	require.NoError(t, checkIDs(ask[object](operator, "scan", "public.orders"), 2))

	// Prometheus has no token for the writers.
	require.Contains(t, api{t: t, url: containers["table-writer"].url}.do("GET /metrics", "").text, "lakemill_commits_total")
	for _, c := range containers {
		c.stop()
		bus.requireNoViolation(c.process)
	}
}
