package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

// openBucket returns the bucket of the named subscriptions, and makes it if it is missing.
func openBucket(ctx context.Context, js jetstream.JetStream, replicas int) (jetstream.KeyValue, error) {
	bucket, err := js.KeyValue(ctx, events.SubscriptionBucket)
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, err
	}
	if err := createBucket(ctx, js, replicas); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil, fmt.Errorf("cannot make the bucket %s: %w; a named subscription needs room for one more stream",
			events.SubscriptionBucket, err)
	}
	return js.KeyValue(ctx, events.SubscriptionBucket)
}

// createBucket makes the bucket's stream itself. CreateKeyValue would ask for a duplicate window of two
// minutes, which a server's limits can forbid.
func createBucket(ctx context.Context, js jetstream.JetStream, replicas int) error {
	config := jetstream.StreamConfig{
		Name:              "KV_" + events.SubscriptionBucket,
		Description:       "How far each named subscription to lakemill's events has come.",
		Subjects:          []string{"$KV." + events.SubscriptionBucket + ".>"},
		Replicas:          replicas,
		MaxMsgsPerSubject: 1,
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		AllowDirect:       true,
		DenyDelete:        true,
	}
	const maxBytesRequired, noSuitablePeers, noStorage, maxBytesTooLarge = 10113, 10005, 10047, 10122
	_, err := js.CreateStream(ctx, config)
	if !hasCode(err, maxBytesRequired) {
		return err
	}
	for config.MaxBytes = 8 << 20; config.MaxBytes >= 32<<10; config.MaxBytes /= 2 {
		_, err = js.CreateStream(ctx, config)
		if !hasCode(err, noSuitablePeers, noStorage, maxBytesTooLarge) {
			break
		}
	}
	return err
}

// hasCode reports whether JetStream answered with one of the error codes.
func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, api.ErrorCode)
}
