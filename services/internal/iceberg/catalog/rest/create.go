package rest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// create makes a table and its namespace, unless someone else has.
func (c *Catalog) create(ctx context.Context, name events.Table, first *catalog.Metadata) (*catalog.Table, error) {
	if head, err := c.Load(ctx, name, nil); err != nil || head.Exists() {
		return head, err
	}
	if err := c.refuseIfInFileCatalog(ctx, name); err != nil {
		return nil, err
	}
	namespace := map[string]any{"namespace": []string{name.Namespace()}, "properties": struct{}{}}
	aboutNamespace, err := c.session.do(ctx, call{method: http.MethodPost, path: "namespaces", body: namespace})
	if err != nil {
		return nil, err
	}
	answer, err := c.askToCreate(ctx, name, first)
	if err != nil {
		return nil, err
	}
	if answer.status == http.StatusOK {
		return c.parse(ctx, name, answer)
	}

	// Catalogs differ in how they say that someone else was first.
	if head, err := c.Load(ctx, name, nil); err != nil || head.Exists() {
		return head, err
	}
	namespaceExists := aboutNamespace.status == http.StatusOK || aboutNamespace.status == http.StatusConflict
	if answer.saysMissing() && !namespaceExists {
		return nil, c.session.refusal("create the namespace "+name.Namespace(), aboutNamespace)
	}
	refusal := c.session.refusal("create "+string(name), answer)
	if answer.status == http.StatusConflict {
		// The table was dropped again at once, or the catalog hides it from those who may not load it.
		return nil, fault.New(fault.Retryable, refusal, "let lakemill load the table, and check that no view has its name")
	}
	return nil, refusal
}

// lacksLocation matches the refusals of a catalog that chooses no location, as Glue's does not.
var lacksLocation = regexp.MustCompile(`(?i)location.*(null|missing|required)|(missing|required).*location`)

// askToCreate leaves the table's location to the catalog, and names one only if the catalog insists.
func (c *Catalog) askToCreate(ctx context.Context, name events.Table, first *catalog.Metadata) (reply, error) {
	request := CreateRequest{
		Name:       name.Name(),
		Schema:     first.SchemaByID(first.CurrentSchemaID),
		Spec:       new(first.Spec(first.DefaultSpecID)),
		Properties: maps.Clone(first.Properties),
	}
	request.Properties["format-version"] = "2"
	answer, err := c.session.do(ctx, call{method: http.MethodPost, path: tablesPath(name), body: request})
	if err != nil || answer.status != http.StatusBadRequest || !lacksLocation.MatchString(answer.message()) {
		return answer, err
	}
	request.Location, err = c.chooseLocation(ctx, name)
	if err != nil {
		return reply{}, err
	}
	return c.session.do(ctx, call{method: http.MethodPost, path: tablesPath(name), body: request})
}

// chooseLocation puts a table below its namespace's location, or into the warehouse if the namespace has none.
//
// The folder's name has a random part. Namespaces may share a location, and a renamed table keeps its folder, so by its
// name alone a table could get another's folder, and orphan removal would delete that table's files.
func (c *Catalog) chooseLocation(ctx context.Context, name events.Table) (string, error) {
	answer, err := c.session.do(ctx, call{method: http.MethodGet, path: "namespaces/" + name.Namespace()})
	if err != nil {
		return "", err
	}
	var namespace struct{ Properties map[string]string }
	if answer.status != http.StatusOK || json.Unmarshal(answer.body, &namespace) != nil {
		return "", c.session.refusal("load the namespace "+name.Namespace(), answer)
	}
	parent := cmp.Or(namespace.Properties["location"], c.warehouse.URL(name.Namespace()))
	// With a dot in it, the folder is not that of any table in the warehouse's own catalog.
	return strings.TrimRight(parent, "/") + "/" + name.Name() + "." + strings.ToLower(rand.Text()[:12]), nil
}

// refuseIfInFileCatalog keeps a process that was given --catalog from making a second table of the same events.
func (c *Catalog) refuseIfInFileCatalog(ctx context.Context, name events.Table) error {
	own, err := file.NewReader(c.warehouse).Newest(ctx, name)
	if err != nil {
		return err
	}
	if own.Exists() && catalog.Unclaimed(ctx, c.warehouse, name) {
		return fault.Permanentf("leave out --catalog, give it a --warehouse of its own, or register "+own.MetadataLocation+" there",
			"%s is in the warehouse's own catalog, and not in %s", name, c.session.URL)
	}
	return nil
}
