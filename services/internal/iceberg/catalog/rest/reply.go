package rest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/web"
)

// statusExpired is the protocol's status for a token that is no longer good.
const statusExpired = 419

// reply is a whole answer of the catalog.
type reply struct {
	status int
	header http.Header
	body   []byte
	// secrets were in the request. A server may quote them in its refusal, as AWS does when a signature is wrong.
	secrets []string
}

// problem reads an error in the protocol's form. Both results are "" for anything else, such as a proxy's page.
func (r reply) problem() (kind, message string) {
	var p web.Problem
	_ = json.Unmarshal(r.body, &p)
	return p.Error.Type, p.Error.Message
}

// message is what the server says is wrong, in the protocol's form or in AWS's. It may hold secrets.
func (r reply) message() string {
	_, message := r.problem()
	var fromAWS struct{ Message string }
	_ = json.Unmarshal(r.body, &fromAWS)
	return cmp.Or(message, fromAWS.Message)
}

var missingTableOrNamespace = regexp.MustCompile(`(?i)\b(table|namespace) .*(not exist|not found)`)

// saysMissing reports whether the catalog itself says that a table or its namespace does not exist. Catalogs have many
// names for that. So any 404 in the protocol's form counts, unless it is known to be about something else.
func (r reply) saysMissing() bool {
	kind, message := r.problem()
	switch {
	case r.status != http.StatusNotFound || kind == "":
		return false
	case strings.Contains(strings.ToLower(kind), "warehouse"):
		return false
	case kind == "NotFoundException":
		// Servers in Java say this of an unknown route, and of a table whose metadata file is lost.
		return missingTableOrNamespace.MatchString(message)
	}
	return true
}

// refused reports whether the answer rules out that the request had an effect.
func (r reply) refused() bool {
	kind, _ := r.problem()
	if r.status == http.StatusNotImplemented || kind == "UnsupportedOperationException" {
		return true
	}
	return r.status >= 300 && r.status < 500 && r.status != http.StatusRequestTimeout
}

// throttled reports whether the request came too soon. AWS may say so with a 400.
func (r reply) throttled() bool {
	kind, _ := r.problem()
	return r.status == http.StatusTooManyRequests || strings.Contains(kind+r.header.Get("X-Amzn-Errortype"), "Throttl")
}

func (r reply) refusesToken() bool {
	return r.status == http.StatusUnauthorized || r.status == statusExpired
}

// refusesKeys reports whether AWS takes the keys of a signature for expired or unknown.
func (r reply) refusesKeys() bool {
	return r.refused() && strings.Contains(r.message(), "security token")
}

// refusal explains an answer that is no success.
func (s *session) refusal(action string, r reply) error {
	message := strings.Join(strings.Fields(hide(r.message(), r.secrets)), " ")
	detail := strings.TrimSpace(fmt.Sprintf("%d %.500s", r.status, message))
	err := fmt.Errorf("cannot %s: %s answers %s", action, s.URL, detail)
	denied := r.refusesToken() || r.status == http.StatusForbidden
	switch {
	case r.throttled() || !r.refused() && r.status >= 400:
		return fault.New(fault.Retryable, err, "check that the catalog (--catalog) is up")
	case denied && s.signer != nil:
		return fault.New(fault.Permanent, err, s.signer.hint())
	case denied && r.header.Get("X-Amzn-Errortype") != "":
		return fault.New(fault.Permanent, err, "pass --catalog-sigv4, since the catalog is at AWS")
	case r.refusesToken():
		return fault.New(fault.Permanent, err, "give --catalog-token or --catalog-credential that the catalog knows")
	case denied:
		return fault.New(fault.Permanent, err, "let lakemill create, load and commit to its tables there")
	case r.status == http.StatusNotFound, r.status < 400:
		return fault.New(fault.Permanent, err, "check --catalog and --catalog-warehouse")
	}
	return fault.Permanentf("see the catalog's log", "%w to %s: %s", catalog.ErrRefused, action, detail)
}

// hide takes secrets out of a server's text. Values of up to three characters are no secrets, and would garble it.
func hide(text string, secrets []string) string {
	longestFirst := slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) })
	for _, secret := range longestFirst {
		if len(secret) > 3 {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}
