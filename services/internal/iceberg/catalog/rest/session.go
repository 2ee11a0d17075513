package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/web"
)

const (
	requestTimeout = 30 * time.Second
	largestReply   = 256 << 20
	// statusExpired is the protocol's status for a token that is no longer good.
	statusExpired = 419
)

// session is the HTTP side of a REST catalog: its routes' prefix, and the token.
type session struct {
	catalog.Options
	client *http.Client
	prefix atomic.Pointer[string]

	// mu guards the token from OAuth2, and lets one caller fetch the next.
	mu      sync.Mutex
	token   string
	renewAt time.Time
}

func newSession(options catalog.Options) (*session, error) {
	options.URL = strings.TrimSuffix(strings.TrimRight(options.URL, "/"), "/v1")
	options.TokenURL = cmp.Or(options.TokenURL, options.URL+"/v1/oauth/tokens")
	for _, address := range []string{options.URL, options.TokenURL} {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.User != nil {
			return nil, errors.New("--catalog and --catalog-token-url take a URL such as http://127.0.0.1:8181/api/catalog, " +
				"with no password in it")
		}
	}
	if options.Token != "" && options.Credential != "" {
		return nil, errors.New("give --catalog-token or --catalog-credential, not both")
	}
	if options.Credential != "" && !strings.Contains(options.Credential, ":") {
		return nil, errors.New("--catalog-credential takes CLIENT_ID:SECRET")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	return &session{Options: options, client: &http.Client{
		Transport: transport, Timeout: requestTimeout,
		// A redirect would turn a commit into a GET whose answer looks like success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// call is a request. Its path follows the catalog's root, and its etag, if any, is that of the version at hand.
type call struct {
	method, path, etag string
	body               any
}

type reply struct {
	// status is 0 if no whole answer came.
	status int
	etag   string
	body   []byte
}

func (r reply) problem() (p web.Problem) {
	_ = json.Unmarshal(r.body, &p) // a proxy's page says nothing
	return p
}

// refused reports whether the answer rules out that the request had an effect.
func (r reply) refused() bool {
	return r.status >= 300 && r.status < 500 && r.status != http.StatusRequestTimeout
}

// refusal explains an answer that is no success.
func (s *session) refusal(action string, r reply) error {
	detail := strings.TrimSpace(fmt.Sprintf("%d %.500s", r.status, strings.Join(strings.Fields(r.problem().Error.Message), " ")))
	err := fmt.Errorf("cannot %s: %s answers %s", action, s.URL, detail)
	switch {
	case r.status == http.StatusUnauthorized, r.status == statusExpired:
		return fault.New(fault.Permanent, err, "give --catalog-token or --catalog-credential that the catalog knows")
	case r.status == http.StatusForbidden:
		return fault.New(fault.Permanent, err, "let lakemill create, load and commit to its tables there")
	case r.status == http.StatusNotFound, r.status < 400:
		return fault.New(fault.Permanent, err, "check --catalog and --catalog-warehouse")
	case r.refused() && r.status != http.StatusTooManyRequests:
		return fault.Permanentf("see the catalog's log", "%w to %s: %s", catalog.ErrRefused, action, detail)
	}
	return fault.New(fault.Retryable, err, "check that the catalog (--catalog) is up")
}

// root is the URL that the paths of calls follow. The catalog is asked for it once.
func (s *session) root(ctx context.Context) (string, error) {
	if known := s.prefix.Load(); known != nil {
		return *known, nil
	}
	address := s.URL + "/v1/config"
	if s.Warehouse != "" {
		address += "?warehouse=" + url.QueryEscape(s.Warehouse)
	}
	answer, err := s.send(ctx, address, call{method: http.MethodGet})
	if err != nil {
		return "", err
	}
	var config struct{ Defaults, Overrides map[string]string }
	if answer.status != http.StatusOK {
		return "", s.refusal("get the catalog's configuration", answer)
	}
	if json.Unmarshal(answer.body, &config) != nil {
		return "", fault.Permanentf("check --catalog", "%s is no Iceberg REST catalog", s.URL)
	}
	root := s.URL + "/v1/"
	if prefix := strings.Trim(cmp.Or(config.Overrides["prefix"], config.Defaults["prefix"]), "/"); prefix != "" {
		root += prefix + "/"
	}
	s.prefix.Store(&root)
	return root, nil
}

// do returns an error only if no answer came.
func (s *session) do(ctx context.Context, c call) (reply, error) {
	root, err := s.root(ctx)
	if err != nil {
		return reply{}, err
	}
	return s.send(ctx, root+c.path, c)
}

// send tries once more with a new token if the catalog has dropped the old one early.
func (s *session) send(ctx context.Context, address string, c call) (reply, error) {
	token, err := s.bearer(ctx, "")
	if err != nil {
		return reply{}, err
	}
	answer, err := s.sendWith(ctx, address, token, c)
	tokenRefused := answer.status == http.StatusUnauthorized || answer.status == statusExpired
	if err != nil || !tokenRefused || s.Credential == "" {
		return answer, err
	}
	token, err = s.bearer(ctx, token)
	if err != nil {
		return reply{}, err
	}
	return s.sendWith(ctx, address, token, c)
}

func (s *session) sendWith(ctx context.Context, address, token string, c call) (reply, error) {
	answer, err := s.exchange(ctx, address, token, c)
	if err != nil {
		err = fmt.Errorf("no answer from the catalog: %w", err)
		return reply{}, fault.New(fault.Retryable, err, "check that the catalog (--catalog) is up")
	}
	return answer, nil
}

func (s *session) exchange(ctx context.Context, address, token string, c call) (reply, error) {
	var body []byte
	var err error
	if c.body != nil {
		body, err = json.Marshal(c.body)
		if err != nil {
			return reply{}, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, c.method, address, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if c.etag != "" {
		request.Header.Set("If-None-Match", c.etag)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, largestReply))
	return reply{response.StatusCode, response.Header.Get("ETag"), body}, err
}

// bearer gives the token to send, but not the one that was refused. A token is renewed halfway through
// its life, and stays in use if that fails.
func (s *session) bearer(ctx context.Context, refused string) (string, error) {
	if s.Credential == "" {
		return s.Token, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == refused {
		s.token = ""
	}
	if s.token != "" && (s.renewAt.IsZero() || time.Now().Before(s.renewAt)) {
		return s.token, nil
	}
	id, secret, _ := strings.Cut(s.Credential, ":")
	config := clientcredentials.Config{
		ClientID: id, ClientSecret: secret, TokenURL: s.TokenURL,
		Scopes: strings.Fields(s.Scope), AuthStyle: oauth2.AuthStyleInParams,
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		s.token = token.AccessToken
		s.renewAt = time.Time{}
		if !token.Expiry.IsZero() {
			s.renewAt = time.Now().Add(time.Until(token.Expiry) / 2)
		}
	case s.token != "":
		s.renewAt = time.Now().Add(time.Second)
	case answered && (reply{status: refusal.Response.StatusCode}).refused() && refusal.Response.StatusCode != http.StatusTooManyRequests:
		return "", fault.Permanentf("check --catalog-credential, --catalog-scope and --catalog-token-url",
			"%s gives no token: %s", s.TokenURL, cmp.Or(refusal.ErrorCode, refusal.Response.Status))
	default:
		return "", fault.New(fault.Retryable, fmt.Errorf("cannot get a token: %.300s", err.Error()), "check that "+s.TokenURL+" is up")
	}
	return s.token, nil
}
