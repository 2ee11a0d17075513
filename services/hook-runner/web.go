package hookrunner

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// secretKey is beside the settings, which the bus does not serve.
const secretKey = "_lakemill/settings/hook-secret.json"

// prepareWeb makes the client for webhooks and, unless the operator gave one, the secret that signs their requests.
func (r *runner) prepareWeb(ctx context.Context) error {
	// A redirect or a proxy would take the request to a host that nobody allowed.
	r.web = &http.Client{
		Transport:     &http.Transport{IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16, ForceAttemptHTTP2: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if len(r.Hosts) == 0 || r.Secret != "" {
		return nil
	}
	made, err := store.EncodeRecord(rand.Text())
	if err == nil {
		_, err = store.CreateOnce(ctx, r.Store, secretKey, made)
	}
	if err != nil && !errors.Is(err, store.ErrExists) {
		return err
	}
	r.Log.Info("webhooks are signed with a secret from the warehouse; --hook-secret sets your own", "secret", r.Store.URL(secretKey))
	return store.ReadRecord(ctx, r.Store, secretKey, &r.Secret)
}

func (r *runner) allows(address *url.URL) bool {
	defaultPorts := map[string]string{"http": "80", "https": "443"}
	port := cmp.Or(address.Port(), defaultPorts[address.Scheme])
	return slices.ContainsFunc(r.Hosts, func(host string) bool {
		host = strings.TrimSpace(host)
		allowsAnyPort := strings.EqualFold(strings.Trim(host, "[]"), address.Hostname())
		return allowsAnyPort || strings.EqualFold(host, net.JoinHostPort(address.Hostname(), port))
	})
}

func (r *runner) post(ctx context.Context, address string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL cannot be used")
	}
	if !r.allows(request.URL) {
		return nil, fault.Permanentf("add it to hook-runner's --hook-hosts", "the host %s is not allowed", request.URL.Host)
	}
	// The time is signed too, so that a receiver can refuse a replay.
	now := time.Now().Unix()
	signature := hmac.New(sha256.New, []byte(r.Secret))
	signature.Write(append(fmt.Appendf(nil, "%d.", now), body...))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Lakemill-Signature", fmt.Sprintf("t=%d,v1=%x", now, signature.Sum(nil)))
	response, err := r.web.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err // without the URL, whose query may hold a secret
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	output, err := io.ReadAll(io.LimitReader(response.Body, maxOutput))
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == events.RefusedCode:
		return nil, refusal(oneLine(output))
	case response.StatusCode/100 != 2:
		return nil, fmt.Errorf("%s answered %s: %.200s", request.URL.Host, response.Status, oneLine(output))
	}
	return output, nil
}
