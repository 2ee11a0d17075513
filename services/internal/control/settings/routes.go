package settings

import (
	"errors"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

const routesAllowed = "routes such as orders.{region}.{type} -> shop.orders_{type}, separated by commas"

// routeKey has the routes of the stream that lakemill.source.stream names.
func routeKey() *Key {
	return &Key{
		Name: keyRoute, Job: true,
		Doc:  "Sends that stream's subjects to tables. A token that the table's name does not use becomes a column.",
		kind: kind{routesAllowed, addRoutes},
	}
}

// streamRouteKey has the routes of any further stream.
func streamRouteKey() *Key {
	return &Key{
		Name: keyRoute + ".<stream>", Job: true,
		Doc: "The same for the stream that the key names, so that one job can route several. It needs no `" + keySourceStream + "`.",
		kind: kind{routesAllowed, func(t *Table, stream, text string) (string, error) {
			if stream == events.IngestStream || !isStreamName(stream) {
				return "", errors.New("the key must end in the name of a stream of your own")
			}
			return addRoutes(t, stream, text)
		}},
	}
}

func isStreamName(text string) bool { return !strings.ContainsAny(text, " \t\r\n.*>/\\") }

// addRoutes takes an empty stream for that of lakemill.source.stream, which deriveRoutes fills in.
func addRoutes(t *Table, stream, text string) (string, error) {
	routes, err := subject.ParseRoutes(text)
	for _, route := range routes {
		route.Stream = stream
		t.Routes = append(t.Routes, route)
	}
	return text, err
}

// routesStream reports whether a route is for this stream.
func (t *Table) routesStream(stream string) bool {
	return slices.ContainsFunc(t.Routes, func(r subject.Route) bool { return r.Stream == stream })
}

// deriveRoutes gives each route its stream.
func (t *Table) deriveRoutes() error {
	if !t.routesStream("") {
		if len(t.Routes) > 0 && t.SourceStream != "" {
			return &conflict{keySourceStream, "for all tables it goes with " + keyRoute + "; a route that names its stream does not need it"}
		}
		return nil
	}
	if t.SourceStream == "" || len(t.SourceSubjects) > 0 {
		return &conflict{keyRoute, "it needs " + keySourceStream + " for all tables, and takes the place of " + keySourceSubjects}
	}
	if t.routesStream(t.SourceStream) {
		return &conflict{keyRoute, keyRoute + "." + t.SourceStream + " is for the same stream; give one key all of its routes"}
	}
	for i := range t.Routes {
		if t.Routes[i].Stream == "" {
			t.Routes[i].Stream = t.SourceStream
		}
	}
	return nil
}

// leaveRoutes takes the job's routes from a table that has a stream of its own.
func (r *Resolved) leaveRoutes() {
	for i := range r.Lines {
		line := &r.Lines[i]
		isRoute := line.Key == keyRoute || strings.HasPrefix(line.Key, keyRoute+".")
		if isRoute && line.Value != "" {
			line.replace("", OriginDefault, "the table has a stream of its own")
		}
	}
}
