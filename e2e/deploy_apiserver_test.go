//go:build interop

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// apiServer is a real Kubernetes API server on etcd. It has no node and no controller, so it admits objects and runs none.
type apiServer struct{ api }

func startEtcd(j *job) (url string) {
	url = "http://127.0.0.1:" + freePort(j.t)
	peer := "http://127.0.0.1:" + freePort(j.t)
	cmd := exec.Command(tool(j.t, "kubernetes/bin/etcd"), "--data-dir", filepath.Join(j.dir, "etcd"),
		"--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	cmd.Env = []string{}
	spawn(j.t, cmd).says("ready to serve client requests")
	return url
}

func startAPIServer(t testing.TB) apiServer {
	j, port, token := bareJob(t), freePort(t), rand.Text()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	keyFile := j.file("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})))

	cmd := exec.Command(tool(t, "bin/kube-apiserver"), "--etcd-servers", startEtcd(j),
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--external-hostname", "127.0.0.1", "--secure-port", port,
		// The server would refuse to list a loopback address as the endpoint of its own Service.
		"--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.0.0.0/24", "--cert-dir", j.dir,
		"--authorization-mode", "RBAC", "--token-auth-file", j.file("tokens.csv", token+",admin,1,system:masters"),
		"--service-account-issuer", "https://127.0.0.1:"+port,
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)
	cmd.Env = []string{}
	server := spawn(t, cmd)
	server.says("Serving securely on 127.0.0.1:" + port)

	certificates, err := os.ReadFile(filepath.Join(j.dir, "apiserver.crt"))
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(certificates))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}
	s := apiServer{api{t: t, url: "https://127.0.0.1:" + port, client: client}.with("Authorization", "Bearer "+token)}
	eventually(t, "the API server", func() bool { return s.do("GET /readyz", "").status == http.StatusOK })
	return s
}

// pathOf is an object's place in the API. Each kind that is used here has an s for its plural.
func pathOf(m manifest) string {
	path := "/apis/" + m.APIVersion
	if m.APIVersion == "v1" {
		path = "/api/v1"
	}
	if m.Metadata.Namespace != "" {
		path += "/namespaces/" + m.Metadata.Namespace
	}
	return path + "/" + strings.ToLower(m.Kind) + "s/" + m.Metadata.Name
}

// apply does what `kubectl apply --server-side --validate=strict` does with one object.
// It returns the server's refusal or its warnings, and "" if there are none.
func (s apiServer) apply(text string) (complaint string) {
	all := parseManifests(s.t, text)
	require.Len(s.t, all, 1)
	for _, m := range all {
		route := "PATCH " + pathOf(m) + "?fieldManager=test&fieldValidation=Strict"
		reply := s.with("Content-Type", "application/apply-patch+yaml").do(route, text)
		complaint = strings.Join(reply.header.Values("Warning"), "\n")
		if reply.status != http.StatusOK && reply.status != http.StatusCreated {
			complaint = fmt.Sprintf("status %d: %s", reply.status, reply.text)
		}
	}
	return complaint
}

// podOf makes the pod that a controller would make of a stored Deployment. Pod Security refuses only pods.
func (s apiServer) podOf(deployment manifest, name string) string {
	pod := s.ok("GET "+pathOf(deployment), "")["spec"].(object)["template"].(object)
	pod["apiVersion"] = "v1"
	pod["kind"] = "Pod"
	pod["metadata"].(object)["name"] = name
	pod["metadata"].(object)["namespace"] = deployment.Metadata.Namespace
	text, err := json.Marshal(pod)
	require.NoError(s.t, err)
	return string(text)
}

const restrictedNamespace = `
apiVersion: v1
kind: Namespace
metadata:
  name: lakemill
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
`

func TestInteropAnAPIServerAdmitsTheManifests(t *testing.T) {
	t.Parallel()
	all, s := kustomized(t), startAPIServer(t)
	require.Empty(t, s.apply(restrictedNamespace))
	// In a cluster, a controller makes this account.
	require.Empty(t, s.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: lakemill}}"))
	keda, err := os.ReadFile(tool(t, "keda/scaledobjects.yaml"))
	require.NoError(t, err)
	require.Empty(t, s.apply(string(keda)))
	eventually(t, "KEDA's kind", func() bool { return s.do("GET /apis/keda.sh/v1alpha1/scaledobjects", "").status == http.StatusOK })

	for name, m := range all {
		require.Empty(t, s.apply(m.text), name)
		if m.Kind == "Deployment" {
			require.Empty(t, s.apply(s.podOf(m, m.Metadata.Name)), "the pod of %s", name)
		}
	}
	require.Len(t, s.ok("GET /api/v1/namespaces/lakemill/pods", "")["items"], len(deployedServices)+1)
	selector := s.ok("GET "+pathOf(all["Service/gateway"]), "")["spec"].(object)["selector"].(object)
	var terms []string
	for label, value := range selector {
		terms = append(terms, fmt.Sprint(label, "=", value))
	}
	selected := s.ok("GET /api/v1/namespaces/lakemill/pods?labelSelector="+strings.Join(terms, ","), "")["items"].([]any)
	require.Len(t, selected, 1)
	require.Equal(t, "gateway", selected[0].(object)["metadata"].(object)["name"])

	// Each of these mistakes must be found.
	writer, scaling := all["Deployment/table-writer"], all["ScaledObject/table-writer"]
	pod := s.podOf(writer, "mistaken")
	for _, mistake := range []struct{ text, right, wrong, complaint string }{
		{writer.text, "readinessProbe:", "readynessProbe:", "readynessProbe: field not declared in schema"},
		{writer.text, "memory: 768Mi", "memory: 68Mi", "must be less than or equal to memory limit"},
		{writer.text, "runAsNonRoot: true", "runAsNonRoot: false", "would violate PodSecurity"},
		{pod, `"allowPrivilegeEscalation":false`, `"allowPrivilegeEscalation":true`, "is forbidden: violates PodSecurity"},
		{scaling.text, "maxReplicaCount:", "maxReplicas:", "maxReplicas: field not declared in schema"},
	} {
		require.Contains(t, mistake.text, mistake.right)
		require.Contains(t, s.apply(strings.Replace(mistake.text, mistake.right, mistake.wrong, 1)), mistake.complaint)
	}
}
