package purging

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Claim is what one round may remove from the ingest stream. Its key has the stream's time of creation and the claim's
// highest sequence. An empty object claims the messages of every table below that sequence.
type Claim struct {
	StreamCreated time.Time `json:"-"`
	// Head is the sequence below which any message may go.
	Head uint64 `json:"head"`
	// Tables has the same for the tables that are purged further. It names no subject, since those can hold erased values.
	Tables map[events.Table]uint64 `json:"tables,omitempty"`
}

func claimPrefix(streamCreated time.Time) string {
	return fmt.Sprintf("%sclaim-%d-", folder, streamCreated.UnixNano())
}

func (c Claim) store(ctx context.Context, files store.Store) (key string, err error) {
	highest := c.Head
	for _, below := range c.Tables {
		highest = max(highest, below)
	}
	key = fmt.Sprintf("%s%d-%s", claimPrefix(c.StreamCreated), highest, rand.Text())
	if len(c.Tables) > 0 {
		data, err := store.EncodeRecord(c)
		if err == nil && files.Put(ctx, key, store.Bytes(data)) == nil {
			return key, nil
		}
	}
	// A full disk may still take an empty file, and purging is what makes room on it.
	return key, files.Put(ctx, key, store.Bytes(nil))
}

// highestOf returns the sequence in a claim's key.
func highestOf(key, prefix string) uint64 {
	text, _, _ := strings.Cut(strings.TrimPrefix(key, prefix), "-")
	highest, _ := strconv.ParseUint(text, 10, 64) // 0 for another file
	return highest
}

// ClaimedBelow returns the sequence of the ingest stream below which a round may still purge a table's messages, or 0.
func ClaimedBelow(ctx context.Context, files store.Reader, streamCreated time.Time, table events.Table) (below uint64, err error) {
	prefix := claimPrefix(streamCreated)
	objects, err := files.List(ctx, prefix)
	if err != nil {
		return 0, err
	}
	for _, object := range objects {
		claim := Claim{Head: highestOf(object.Key, prefix)}
		if object.Size > 0 {
			err = store.ReadRecord(ctx, files, object.Key, &claim)
		}
		switch {
		case errors.Is(err, store.ErrNotFound):
			err = nil // its round is over
		case err != nil:
			return 0, err
		default:
			below = max(below, claim.Head, claim.Tables[table])
		}
	}
	return below, nil
}

// DeleteSpentClaims deletes those that crashes have left, once the ingest stream has nothing that they cover.
func DeleteSpentClaims(ctx context.Context, files store.Store, stream *jetstream.StreamInfo) error {
	prefix := claimPrefix(stream.Created)
	objects, err := files.List(ctx, prefix)
	for _, object := range objects {
		if err == nil && highestOf(object.Key, prefix) <= stream.State.FirstSeq {
			err = files.Delete(ctx, object.Key)
		}
	}
	return err
}
