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

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	requestTimeout = 30 * time.Second
	largestReply   = 256 << 20
)

// session is the HTTP side of a REST catalog: its configuration, and the proof of who is asking.
type session struct {
	catalog.Options
	client  *http.Client
	headers extraHeaders
	// signer is nil unless requests are signed.
	signer *signer
	// config is nil until the catalog has given it.
	config atomic.Pointer[configuration]

	// mu guards the token from OAuth2, and lets one caller fetch the next.
	mu      sync.Mutex
	token   string
	renewAt time.Time
}

// newSession sends no request. It uses the keys only if the options ask for signatures.
func newSession(options catalog.Options, keys *awskeys.Keys) (*session, error) {
	options.URL = strings.TrimSuffix(strings.TrimRight(options.URL, "/"), "/v1")
	options.TokenURL = cmp.Or(options.TokenURL, options.URL+"/v1/oauth/tokens")
	address, err := parseAddress(options.URL)
	if err != nil {
		return nil, err
	}
	if _, err := parseAddress(options.TokenURL); err != nil {
		return nil, err
	}
	headers, err := parseHeaders(options.Headers)
	if err != nil {
		return nil, err
	}
	if err := checkAuthorization(options, headers); err != nil {
		return nil, err
	}

	s := &session{Options: options, headers: headers}
	if options.SigV4 {
		s.signer, err = newSigner(options, address.Hostname(), keys)
		if err != nil {
			return nil, err
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	s.client = &http.Client{
		Transport: headers.onRequestsTo(address, transport), Timeout: requestTimeout,
		// A redirect would turn a commit into a GET whose answer looks like success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return s, nil
}

func parseAddress(address string) (*url.URL, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.User != nil {
		return nil, errors.New("--catalog and --catalog-token-url take a URL such as http://127.0.0.1:8181/api/catalog, " +
			"with no password in it")
	}
	return parsed, nil
}

// checkAuthorization makes sure that at most one option fills the header Authorization.
func checkAuthorization(options catalog.Options, headers extraHeaders) error {
	var given []string
	if options.Token != "" {
		given = append(given, "--catalog-token")
	}
	if options.Credential != "" {
		given = append(given, "--catalog-credential")
	}
	if options.SigV4 {
		given = append(given, "--catalog-sigv4")
	}
	if headers["Authorization"] != nil {
		given = append(given, "--catalog-header with Authorization")
	}
	if len(given) > 1 {
		return fmt.Errorf("give %s or %s, not both", given[0], given[1])
	}
	if options.Credential != "" && !strings.Contains(options.Credential, ":") {
		return errors.New("--catalog-credential takes CLIENT_ID:SECRET")
	}
	return nil
}

// call is a request. Its path follows the catalog's root, and its etag, if any, is that of the version at hand.
type call struct {
	method, path, etag string
	body               any
	// wantsKeys asks the catalog to vend keys for the table's files.
	wantsKeys bool
}

// do returns an error only if no answer came.
func (s *session) do(ctx context.Context, c call) (reply, error) {
	config, err := s.configuration(ctx)
	if err != nil {
		return reply{}, err
	}
	return s.send(ctx, s.URL+"/v1/"+config.prefix()+c.path, c)
}

// send tries once more, with a new token or new keys, if the catalog has dropped the old ones early.
func (s *session) send(ctx context.Context, address string, c call) (reply, error) {
	token, err := s.bearer(ctx, "")
	if err != nil {
		return reply{}, err
	}
	answer, err := s.sendWith(ctx, address, token, c)
	switch {
	case err != nil:
		return reply{}, err
	case s.signer != nil && answer.refusesKeys() && s.signer.keys.Refused():
		return s.sendWith(ctx, address, token, c)
	case s.Credential == "" || !answer.refusesToken():
		return answer, nil
	}
	token, err = s.bearer(ctx, token)
	if err != nil {
		return reply{}, err
	}
	return s.sendWith(ctx, address, token, c)
}

func (s *session) sendWith(ctx context.Context, address, token string, c call) (reply, error) {
	request, err := s.newRequest(ctx, address, token, c)
	if err != nil {
		return reply{}, err
	}
	answer, err := s.exchange(request)
	if err != nil {
		err = fmt.Errorf("no answer from the catalog: %w", err)
		return reply{}, fault.New(fault.Retryable, err, "check that the catalog (--catalog) is up")
	}
	answer.secrets = append(s.headers.secrets(), token, request.Header.Get("X-Amz-Security-Token"))
	return answer, nil
}

func (s *session) newRequest(ctx context.Context, address, token string, c call) (*http.Request, error) {
	var body []byte
	var err error
	if c.body != nil {
		body, err = json.Marshal(c.body)
		if err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, c.method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if c.etag != "" {
		request.Header.Set("If-None-Match", c.etag)
	}
	if c.wantsKeys {
		request.Header.Set(delegationHeader, "vended-credentials")
	}
	if s.signer == nil {
		return request, nil
	}
	// The transport adds these too, but they must be part of the signature.
	s.headers.addTo(request)
	return request, s.signer.sign(request, body)
}

func (s *session) exchange(request *http.Request) (reply, error) {
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, largestReply))
	return reply{status: response.StatusCode, header: response.Header, body: body}, err
}
