package snippet

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// PlaceSubject asks the gateway for the Place.
const PlaceSubject = "lakemill.request.place"

// Place is how an engine reaches the tables. It holds no secret.
type Place struct {
	// Catalog is the URL of the REST catalog, and Warehouse the name to ask it for, or "".
	Catalog   string `json:"catalog"`
	Warehouse string `json:"warehouse,omitempty"`
	// Token is set if the catalog asks for one.
	Token bool `json:"token,omitempty"`
	// Endpoint and Region are "" for a warehouse in a directory.
	Endpoint string `json:"endpoint,omitempty"`
	Region   string `json:"region,omitempty"`
}

// PlaceOf gives what a catalog knows by itself. For the file catalog it assumes the gateway of `lakemill up`.
func PlaceOf(tables catalog.Reader) Place {
	place := Place{Catalog: "http://127.0.0.1:8181"}
	files := tables.Files()
	if external, ok := tables.(catalog.External); ok {
		address := external.Address()
		place = Place{Catalog: address.URL, Warehouse: address.Warehouse, Token: address.NeedsToken}
		files = external.Records()
	}
	if bucket, ok := files.(*store.S3); ok {
		place.Endpoint, place.Region = bucket.Endpoint()
	}
	return place
}

// Properties are the store's address, under the keys of Iceberg's libraries.
func (p Place) Properties() map[string]string {
	if p.Endpoint == "" {
		return map[string]string{}
	}
	properties := map[string]string{"s3.region": p.Region, "client.region": p.Region}
	// For AWS itself, clients find the region's endpoint.
	if p.Endpoint != store.AWSEndpoint {
		properties["s3.endpoint"] = p.Endpoint
		properties["s3.path-style-access"] = "true"
	}
	return properties
}
