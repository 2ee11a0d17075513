package access

import (
	"github.com/spf13/pflag"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

const defaultScope = "catalog"

// declareCatalog declares the flags for an outside catalog.
func declareCatalog(flags *pflag.FlagSet, o *catalog.Options) {
	flags.StringVar(&o.URL, "catalog", "", "the `URL` of an outside Iceberg REST catalog to keep the tables in")
	flags.StringVar(&o.Warehouse, "catalog-warehouse", "", "the `name` of the warehouse to ask that catalog for")
	flags.StringVar(&o.Token, "catalog-token", "", "its bearer `token`; better given as LAKEMILL_CATALOG_TOKEN")
	flags.StringVar(&o.Credential, "catalog-credential", "",
		"OAuth2 client credentials as `ID:SECRET`; better given as LAKEMILL_CATALOG_CREDENTIAL")
	flags.StringVar(&o.TokenURL, "catalog-token-url", "",
		"the `URL` that gives tokens for them (default the catalog's /v1/oauth/tokens)")
	flags.StringVar(&o.Scope, "catalog-scope", defaultScope, "the `scope` to ask for, such as PRINCIPAL_ROLE:ALL")
	flags.BoolVar(&o.SigV4, "catalog-sigv4", false, "sign its requests with the AWS keys, as Glue and S3 Tables require")
	flags.StringVar(&o.SigV4Service, "catalog-sigv4-service", "",
		"the AWS `service` to sign for, such as glue or s3tables (default from its URL, or execute-api)")
	flags.StringVar(&o.SigV4Region, "catalog-sigv4-region", "", "the `region` to sign for (default from its URL, or AWS_REGION)")
	flags.StringArrayVar(&o.Headers, "catalog-header", nil,
		"a header for its requests as `'NAME: VALUE'`, also repeated; secrets are better given as lines of LAKEMILL_CATALOG_HEADER")
	flags.BoolVar(&o.VendedCredentials, "catalog-vended-credentials", false, "reach each table's files with keys that the catalog gives out")
}

// checkCatalogFlags refuses a flag that would have no effect without another.
func checkCatalogFlags(o catalog.Options) error {
	describesCatalog := o.Warehouse+o.Token+o.Credential+o.TokenURL != "" || o.SigV4 || o.VendedCredentials || len(o.Headers) > 0
	lacksCredential := o.Credential == "" && (o.TokenURL != "" || o.Scope != defaultScope)
	if describesCatalog && o.URL == "" || lacksCredential {
		return command.Usagef("the --catalog-… flags need --catalog, and those for OAuth2 need --catalog-credential")
	}
	if !o.SigV4 && o.SigV4Service+o.SigV4Region != "" {
		return command.Usagef("--catalog-sigv4-service and --catalog-sigv4-region need --catalog-sigv4")
	}
	return nil
}
