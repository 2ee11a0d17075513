package gateway

import (
	"net/http"

	"github.com/lakemill/lakemill/services/internal/platform/web"
)

// The paths of a namespace and of a table, below /v1.
const (
	namespaceRoute = "/namespaces/{namespace}"
	tableRoute     = namespaceRoute + "/tables/{table}"
)

// routeCatalog serves the routes of Iceberg's REST protocol, with no prefix.
func (g *gateway) routeCatalog() {
	if g.fileCatalog == nil {
		g.handle("/v1/", failWith(refuse(http.StatusNotFound, "NoSuchWarehouseException",
			"the tables are in the catalog at %s; point engines there", g.place.Catalog)))
		return
	}

	load := g.orView(g.loadTable, g.loadView)
	routes := []struct {
		method, path string
		handler      handler
	}{
		{http.MethodGet, "/namespaces", g.listNamespaces},
		{http.MethodPost, "/namespaces", g.createNamespace},
		{http.MethodGet, namespaceRoute, g.loadNamespace},
		{http.MethodHead, namespaceRoute, onlyStatus(g.loadNamespace)},
		{http.MethodDelete, namespaceRoute, g.dropNamespace},
		{http.MethodPost, namespaceRoute + "/properties", g.updateNamespace},
		{http.MethodGet, namespaceRoute + "/tables", g.listTables},
		{http.MethodPost, namespaceRoute + "/tables", g.createTable},
		{http.MethodGet, tableRoute, load},
		{http.MethodHead, tableRoute, onlyStatus(load)},
		{http.MethodPost, tableRoute, g.orView(g.commitTable, refuseToChangeView)},
		{http.MethodDelete, tableRoute, g.orView(g.dropTable, refuseToChangeView)},
	}
	var endpoints []string
	for _, route := range routes {
		h := route.handler
		if route.method == http.MethodPost || route.method == http.MethodDelete {
			h = g.logged(h)
		}
		g.handle(route.method+" /v1"+route.path, h)
		endpoints = append(endpoints, route.method+" /v1/{prefix}"+route.path)
	}
	// The store's properties are defaults, so that they give way to a client that reaches the store by another address.
	configuration := map[string]any{"defaults": g.place.Properties(), "overrides": struct{}{}, "endpoints": endpoints}
	g.handle("GET /v1/config", answerWith(configuration))
	g.routeUnsupported()
}

// routeUnsupported answers the routes that /v1/config does not list. Clients that do not read that list call them all the same.
func (g *gateway) routeUnsupported() {
	g.handle(web.ScanReportRoute, answerWith(nil))
	g.handle("GET /v1"+namespaceRoute+"/views", answerWith(map[string]any{"identifiers": []identifier{}}))
	noView := refuse(http.StatusNotFound, "NoSuchViewException", "lakemill has no views")
	g.handle("GET /v1"+namespaceRoute+"/views/{view}", failWith(noView))
	g.handle("POST /v1/tables/rename", failWith(unsupported("a table's name is also its subject and its folder, so it cannot change")))
	g.handle("/v1/", func(_ http.ResponseWriter, r *http.Request) (any, error) {
		return nil, unsupported("lakemill does not serve %s %.200s; /v1/config lists its routes", r.Method, r.URL.Path)
	})
}

func unsupported(format string, args ...any) error {
	return refuse(http.StatusNotAcceptable, "UnsupportedOperationException", format, args...)
}

func answerWith(result any) handler {
	return func(http.ResponseWriter, *http.Request) (any, error) { return result, nil }
}

func failWith(err error) handler {
	return func(http.ResponseWriter, *http.Request) (any, error) { return nil, err }
}

// onlyStatus makes the handler of a HEAD from that of a GET.
func onlyStatus(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		_, err := h(w, r)
		return nil, err
	}
}
