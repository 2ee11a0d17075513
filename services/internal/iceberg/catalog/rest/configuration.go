package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// configuration is what a catalog tells its clients at the start.
type configuration struct {
	Defaults, Overrides map[string]string
	// Endpoints are the routes that the catalog serves. Older ones do not say.
	Endpoints []string
}

// prefix is what comes between /v1/ and the path of a call.
func (c *configuration) prefix() string {
	prefix := strings.Trim(c.property("prefix"), "/")
	if prefix == "" {
		return ""
	}
	return prefix + "/"
}

func (c *configuration) property(key string) string { return cmp.Or(c.Overrides[key], c.Defaults[key]) }

// configuration asks the catalog once.
func (s *session) configuration(ctx context.Context) (*configuration, error) {
	if known := s.config.Load(); known != nil {
		return known, nil
	}
	address := s.URL + "/v1/config"
	if s.Warehouse != "" {
		address += "?warehouse=" + url.QueryEscape(s.Warehouse)
	}
	answer, err := s.send(ctx, address, call{method: http.MethodGet})
	if err != nil {
		return nil, err
	}
	if answer.status != http.StatusOK {
		return nil, s.refusal("get the catalog's configuration", answer)
	}
	config := &configuration{}
	if json.Unmarshal(answer.body, config) != nil {
		return nil, fault.Permanentf("check --catalog", "%s is no Iceberg REST catalog", s.URL)
	}
	s.config.Store(config)
	return config, nil
}

var commitRoute = regexp.MustCompile(`^POST .*/tables/\{[^/]*\}$`)

// Connect implements catalog.External. Commands that only read do not call it, so they work with a catalog that it refuses.
func (c *Catalog) Connect(ctx context.Context) (caveats []string, err error) {
	config, err := c.session.configuration(ctx)
	if err != nil {
		return nil, err
	}
	if config.property("nessie.is-nessie-catalog") == "true" {
		return nil, errNoHistory(c.session.URL + " is Nessie, which")
	}
	if len(config.Endpoints) > 0 && !slices.ContainsFunc(config.Endpoints, commitRoute.MatchString) {
		return nil, fault.Permanentf("use a catalog that can be written to, or leave out --catalog", "%s takes no commits", c.session.URL)
	}

	// S3 Tables is named by a table bucket's ARN, or through Glue by the catalog s3tablescatalog.
	if strings.Contains(c.session.Warehouse, ":s3tables") {
		caveats = append(caveats, "S3 Tables deletes unused files itself, and lakemill deletes none there: "+
			"an archived snapshot can be read only until then, whatever snapshot.keep.duration says")
	}
	return caveats, nil
}
