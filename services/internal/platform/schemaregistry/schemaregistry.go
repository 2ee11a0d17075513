// Package schemaregistry fetches schemas by id from a registry with Confluent's API, and remembers them.
package schemaregistry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	// mostSchemaBytes and mostReferences bound one schema with all that it refers to.
	mostSchemaBytes = 4 << 20
	mostReferences  = 1000
	// mostCachedBytes bounds the schemas that a client remembers.
	mostCachedBytes = 16 << 20
	// mostAnswerBytes leaves room for a schema's escapes in JSON.
	mostAnswerBytes = 4 * mostSchemaBytes
	requestTimeout  = 10 * time.Second
)

// Type is the format that a schema is for.
type Type = sr.SchemaType

// The types.
const (
	Avro     = sr.TypeAvro
	Protobuf = sr.TypeProtobuf
	JSON     = sr.TypeJSON
)

// ErrUnusable means that the registry has answered, and that the answer is no schema to read with. Asking again will not help.
var ErrUnusable = errors.New("no usable schema")

// Schema never changes.
type Schema struct {
	ID   int
	Type Type
	Text string
	// References are all that the schema needs, each after those that it needs itself.
	References []Reference
}

// Reference is a schema under the name by which another refers to it.
type Reference struct{ Name, Text string }

// size is about the schema's memory.
func (s *Schema) size() int {
	const overhead = 256
	size := overhead + len(s.Text)
	for _, r := range s.References {
		size += len(r.Name) + len(r.Text)
	}
	return size
}

// Client is safe for concurrent use.
type Client struct {
	api *sr.Client
	// address is the URL without its credentials.
	address string

	mu          sync.Mutex
	cache       *simplelru.LRU[int, *Schema]
	cachedBytes int
}

// New takes a URL that may have a user and a password. No error of this package shows either.
func New(address string) (*Client, error) {
	parsed, err := url.Parse(address)
	// An @ after the host means that a password had a slash, and that part of it was taken as the host.
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		parsed.RawQuery != "" || parsed.Fragment != "" || strings.Contains(parsed.Path, "@") {
		return nil, errors.New("it takes a URL such as https://USER:PASSWORD@HOST:8081, with any of /?#% in the password percent-encoded")
	}
	options := []sr.ClientOpt{sr.UserAgent("lakemill"), sr.HTTPClient(&http.Client{Timeout: requestTimeout, Transport: boundedTransport{}})}
	if parsed.User != nil {
		password, _ := parsed.User.Password()
		options = append(options, sr.BasicAuth(parsed.User.Username(), password))
		parsed.User = nil
	}

	c := &Client{address: parsed.String()}
	c.api, err = sr.NewClient(append(options, sr.URLs(c.address))...)
	if err != nil {
		return nil, err
	}
	c.cache, err = simplelru.NewLRU(math.MaxInt, func(_ int, evicted *Schema) { c.cachedBytes -= evicted.size() })
	return c, err
}

// boundedTransport ends an answer that is too long.
type boundedTransport struct{}

func (boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		response.Body = http.MaxBytesReader(nil, response.Body, mostAnswerBytes)
		return response, nil
	}
	// Any other answer is cut short with no error, since its length says nothing of the schema.
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.LimitReader(response.Body, mostAnswerBytes), response.Body}
	return response, nil
}

// Schema returns the one with this id. Any error but ErrUnusable is retryable, and has a hint.
func (c *Client) Schema(ctx context.Context, id int) (*Schema, error) {
	c.mu.Lock()
	schema, cached := c.cache.Get(id)
	c.mu.Unlock()
	if cached {
		return schema, nil
	}

	schema, err := c.fetch(ctx, id)
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		err = fmt.Errorf("%w: the schema %d has more than %d MiB", ErrUnusable, id, mostSchemaBytes>>20)
	}
	if errors.Is(err, ErrUnusable) {
		return nil, err
	}
	if err != nil {
		return nil, c.explain(id, err)
	}
	c.remember(schema)
	return schema, nil
}

func (c *Client) remember(schema *Schema) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache.Remove(schema.ID) // another table may have fetched it meanwhile
	c.cache.Add(schema.ID, schema)
	c.cachedBytes += schema.size()
	for c.cachedBytes > mostCachedBytes {
		c.cache.RemoveOldest()
	}
}

var errNoSchemaInAnswer = errors.New("its answer holds no schema")

func (c *Client) fetch(ctx context.Context, id int) (*Schema, error) {
	if id > math.MaxInt32 {
		return nil, fmt.Errorf("%w: no registry has the id %d", ErrUnusable, id)
	}
	found, err := c.api.SchemaByID(ctx, id)
	switch {
	case saysNotFound(err):
		return nil, fmt.Errorf("%w: the registry has none with the id %d", ErrUnusable, id)
	case err != nil:
		return nil, err
	case found.Schema == "":
		return nil, errNoSchemaInAnswer
	}
	schema := &Schema{ID: id, Type: found.Type, Text: found.Schema}
	return schema, c.addReferences(ctx, schema, found.References, map[string]bool{})
}

func (c *Client) addReferences(ctx context.Context, schema *Schema, references []sr.SchemaReference, seen map[string]bool) error {
	if schema.size() > mostSchemaBytes || len(seen) > mostReferences {
		return fmt.Errorf("%w: the schema %d has more than %d MiB, or than %d references",
			ErrUnusable, schema.ID, mostSchemaBytes>>20, mostReferences)
	}
	for _, reference := range references {
		if seen[reference.Name] {
			continue
		}
		seen[reference.Name] = true
		// Messages outlive their subject's versions.
		found, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
		switch {
		case saysNotFound(err):
			return fmt.Errorf("%w: the schema %d refers to version %d of %.200q, which the registry does not have",
				ErrUnusable, schema.ID, reference.Version, reference.Subject)
		case err != nil:
			return err
		case found.Schema.Schema == "":
			return errNoSchemaInAnswer
		}
		if err := c.addReferences(ctx, schema, found.References, seen); err != nil {
			return err
		}
		schema.References = append(schema.References, Reference{reference.Name, found.Schema.Schema})
		if schema.size() > mostSchemaBytes {
			return fmt.Errorf("%w: the schema %d has more than %d MiB", ErrUnusable, schema.ID, mostSchemaBytes>>20)
		}
	}
	return nil
}

// saysNotFound goes by the registry's own code. A bare 404 may come from a proxy, or from a wrong URL.
func saysNotFound(err error) bool {
	const noSubject, noVersion, noSchema = 40401, 40402, 40403
	answer, ok := errors.AsType[*sr.ResponseError](err)
	return ok && answer.StatusCode == http.StatusNotFound && slices.Contains([]int{noSubject, noVersion, noSchema}, answer.ErrorCode)
}

// explain leaves out the text of an answer, which may repeat the credentials.
func (c *Client) explain(id int, err error) error {
	hint := "the table's messages wait until the registry answers; check it, and --schema-registry"
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		err = fmt.Errorf("it answers %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
		if answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden {
			hint = "the table's messages wait; check the user and the password in --schema-registry"
		}
	}
	return fault.New(fault.Retryable, fmt.Errorf("cannot get the schema %d from the registry %s: %w", id, c.address, err), hint)
}
