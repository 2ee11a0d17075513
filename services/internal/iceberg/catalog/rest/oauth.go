package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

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
		// The request has the secret in a form, where it is escaped.
		secrets := append(s.headers.secrets(), secret, url.QueryEscape(secret))
		cause := fmt.Errorf("cannot get a token: %.300s", hide(err.Error(), secrets))
		return "", fault.New(fault.Retryable, cause, "check that "+s.TokenURL+" is up")
	}
	return s.token, nil
}
