package gateway

import "net/http"

// routeCatalog serves the routes of Iceberg's REST protocol, with no prefix.
func (g *gateway) routeCatalog() {
	if g.own == nil {
		g.handle("/v1/", func(http.ResponseWriter, *http.Request) (any, error) {
			return nil, refuse(http.StatusNotFound, "NoSuchWarehouseException", "the tables are in the catalog at %s; point engines there", g.place.Catalog)
		})
		return
	}
	const namespace, table = "/namespaces/{namespace}", "/namespaces/{namespace}/tables/{table}"
	var endpoints []string
	for _, route := range []struct {
		method, path string
		handler      handler
	}{
		{http.MethodGet, "/namespaces", g.listNamespaces},
		{http.MethodPost, "/namespaces", g.createNamespace},
		{http.MethodGet, namespace, g.loadNamespace},
		{http.MethodHead, namespace, onlyStatus(g.loadNamespace)},
		{http.MethodDelete, namespace, g.dropNamespace},
		{http.MethodPost, namespace + "/properties", g.updateNamespace},
		{http.MethodGet, namespace + "/tables", g.listTables},
		{http.MethodPost, namespace + "/tables", g.createTable},
		{http.MethodGet, table, g.loadTable},
		{http.MethodHead, table, onlyStatus(g.loadTable)},
		{http.MethodPost, table, g.commitTable},
		{http.MethodDelete, table, g.dropTable},
	} {
		g.handle(route.method+" /v1"+route.path, route.handler)
		endpoints = append(endpoints, route.method+" /v1/{prefix}"+route.path)
	}
	g.handle("GET /v1/config", func(http.ResponseWriter, *http.Request) (any, error) {
		// As defaults, they give way to a client that reaches the store by another address.
		return map[string]any{"defaults": g.place.Properties(), "overrides": struct{}{}, "endpoints": endpoints}, nil
	})
	// Clients that do not read the list of endpoints call these all the same.
	g.handle("POST /v1"+table+"/metrics", func(http.ResponseWriter, *http.Request) (any, error) { return nil, nil })
	g.handle("GET /v1"+namespace+"/views", func(http.ResponseWriter, *http.Request) (any, error) {
		return map[string]any{"identifiers": []identifier{}}, nil
	})
	g.handle("GET /v1"+namespace+"/views/{view}", func(http.ResponseWriter, *http.Request) (any, error) {
		return nil, refuse(http.StatusNotFound, "NoSuchViewException", "lakemill has no views")
	})
	g.handle("POST /v1/tables/rename", func(http.ResponseWriter, *http.Request) (any, error) {
		return nil, refuse(http.StatusNotAcceptable, "UnsupportedOperationException", "a table's name is also its subject and its folder, so it cannot change")
	})
	g.handle("/v1/", func(_ http.ResponseWriter, r *http.Request) (any, error) {
		return nil, refuse(http.StatusNotAcceptable, "UnsupportedOperationException", "lakemill does not serve %s %.200s; /v1/config lists its routes", r.Method, r.URL.Path)
	})
}

func onlyStatus(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		_, err := h(w, r)
		return nil, err
	}
}
