package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

const (
	// delegationHeader asks a catalog for access to a table's files.
	delegationHeader = "X-Iceberg-Access-Delegation"

	ownKeysHint = "or leave out --catalog-vended-credentials to use lakemill's own keys"
)

// mount tells the location resolver where a table lies, and with which keys to reach it.
func (c *Catalog) mount(ctx context.Context, name events.Table, location string) error {
	folder := catalog.Folder(name)
	if c.files.Mounted(folder, location) {
		return nil
	}
	if !c.session.VendedCredentials || !store.IsS3(location) {
		return c.files.Mount(folder, location, nil)
	}

	first, err := c.vend(ctx, name, location)
	if err != nil {
		return err
	}
	renew := func(ctx context.Context) (aws.Credentials, error) {
		next, err := c.vend(ctx, name, location)
		return next.keys(), err
	}
	return c.files.Mount(folder, location, &store.Access{
		Endpoint: first["s3.endpoint"],
		Region:   cmp.Or(first["s3.region"], first["client.region"]),
		Keys:     awskeys.StartingWith(first.keys(), renew),
	})
}

// vend asks the catalog for access to a table's location. Other loads do not ask, since each set of keys costs the
// catalog a call to STS. The route for credentials alone is not used, since many catalogs lack it.
func (c *Catalog) vend(ctx context.Context, name events.Table, location string) (grant, error) {
	config, err := c.session.configuration(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := c.session.do(ctx, call{method: http.MethodGet, path: tablePath(name), wantsKeys: true})
	switch {
	case err != nil:
		return nil, err
	case answer.saysMissing():
		// No keys will ever reach its files again, so they count as gone, as they do in a process that never knew the table.
		return nil, fmt.Errorf("%w: there are no keys for %s, which the catalog no longer has", store.ErrNotFound, name)
	case answer.status != http.StatusOK:
		err := c.session.refusal("get keys for "+string(name), answer)
		if fault.ClassOf(err) == fault.Permanent {
			return nil, fault.New(fault.Permanent, err, "have the catalog vend keys to lakemill, "+ownKeysHint)
		}
		return nil, err
	}

	granted := readGrant(answer.body, config, location)
	keys := granted.keys()
	if !keys.HasKeys() {
		return nil, fault.Permanentf("turn on credential vending in the catalog, "+ownKeysHint,
			"%s vends no S3 keys for %s", c.session.URL, name)
	}
	if keys.Expired() {
		err := fmt.Errorf("the keys that %s vends for %s expired at %s", c.session.URL, name, keys.Expires.UTC().Format(time.RFC3339))
		return nil, fault.New(fault.Retryable, err, "check the clocks of this machine and of the catalog")
	}
	return granted, nil
}

// grant has the properties by which a client reaches a table's files.
type grant map[string]string

// readGrant merges, each over the one before, the catalog's properties, the table's, and the credentials with the
// longest prefix of the location.
func readGrant(loadAnswer []byte, config *configuration, location string) grant {
	var loaded struct {
		Config      grant `json:"config"`
		Credentials []struct {
			Prefix string `json:"prefix"`
			Config grant  `json:"config"`
		} `json:"storage-credentials"`
	}
	_ = json.Unmarshal(loadAnswer, &loaded) // an answer that cannot be read has no keys

	var closest grant
	longest := -1
	for _, each := range loaded.Credentials {
		if strings.HasPrefix(location+"/", each.Prefix) && len(each.Prefix) > longest {
			closest = each.Config
			longest = len(each.Prefix)
		}
	}
	merged := grant{}
	for _, layer := range []grant{config.Defaults, config.Overrides, loaded.Config, closest} {
		if layer["s3.access-key-id"] != "" {
			// The token and the expiry of other keys say nothing of these.
			delete(merged, "s3.session-token")
			delete(merged, "s3.session-token-expires-at-ms")
			delete(merged, "expiration-time")
		}
		maps.Copy(merged, layer)
	}
	return merged
}

func (g grant) keys() aws.Credentials {
	expires := time.Now().Add(awskeys.AssumedLife)
	stated, err := strconv.ParseInt(cmp.Or(g["s3.session-token-expires-at-ms"], g["expiration-time"]), 10, 64)
	if err == nil {
		expires = time.UnixMilli(stated)
	}
	return aws.Credentials{
		AccessKeyID:     g["s3.access-key-id"],
		SecretAccessKey: g["s3.secret-access-key"],
		SessionToken:    g["s3.session-token"],
		CanExpire:       true,
		Expires:         expires,
	}
}
