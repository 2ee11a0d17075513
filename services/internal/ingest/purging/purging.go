// Package purging keeps the trimming of the ingest stream from taking messages that a rewind is about to need again.
//
// A purge cannot be made conditional. It rests on checkpoints that were read before it, and its process may stand still
// for any time in between. So the two sides meet in the warehouse, and neither waits for the other or asks a clock:
//
//	a round of purging                        a rewind
//	1. reads the stamp                        1. stores its hold
//	2. lists the holds, and reads checkpoints 2. changes the stamp
//	3. stores a claim on what it will purge   3. lists the claims, and gives up if one has a message that it needs
//	4. gives up if the stamp has changed      4. counts its messages, and commits
//	5. purges, and deletes its claim
//
// If the stamp changes before the round's step 1, the round sees the hold or the rewound checkpoints. If it changes
// before step 4, the round purges nothing. If it changes later, the rewind sees the claim or the purged stream.
package purging

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	folder = "_lakemill/purging/"
	// stampKey has a random text that each rewind replaces.
	stampKey = folder + "stamp"
)

// Round is one round of purging. It makes no request until Holds is called, and is for one goroutine.
type Round struct {
	files store.Store

	begun bool
	stamp string
	holds commit.Holds
	err   error
}

// NewRound returns a round that has not begun.
func NewRound(files store.Store) *Round { return &Round{files: files} }

// Holds must be called before a table is loaded whose checkpoints the round is to purge by.
func (r *Round) Holds(ctx context.Context) (commit.Holds, error) {
	if !r.begun {
		r.begun = true
		r.err = r.begin(ctx)
	}
	return r.holds, r.err
}

func (r *Round) begin(ctx context.Context) (err error) {
	r.stamp, err = readStamp(ctx, r.files)
	if err != nil {
		return err
	}
	r.holds, err = commit.ListHolds(ctx, r.files, "")
	return err
}

// Purge calls purge under a claim that covers all it removes, unless a rewind has begun during the round. After an error
// of purge the claim stays, since a request may yet reach the server.
func (r *Round) Purge(ctx context.Context, claim Claim, purge func() error) error {
	if !r.begun || r.err != nil {
		// The round has read no checkpoint, and so removes no message of a table.
		return errors.Join(r.err, purge())
	}
	key, err := claim.store(ctx, r.files)
	if err != nil {
		return err
	}
	stamp, err := readStamp(ctx, r.files)
	if err == nil && stamp == r.stamp {
		if err := purge(); err != nil {
			return err
		}
	}
	return errors.Join(err, r.files.Delete(ctx, key))
}

// StopRounds makes each round that is under way, on any replica, give up unless it has stored its claim. A rewind calls it
// after it has stored its hold, and before ClaimedBelow.
func StopRounds(ctx context.Context, files store.Store) error {
	data, err := store.EncodeRecord(rand.Text())
	if err != nil {
		return err
	}
	return files.Put(ctx, stampKey, store.Bytes(data))
}

// readStamp returns "" for a warehouse that has had no rewind.
func readStamp(ctx context.Context, files store.Reader) (string, error) {
	data, _, err := files.Get(ctx, stampKey)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return string(data), err
}
