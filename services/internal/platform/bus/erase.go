package bus

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// Erase removes a message, and has the server overwrite its bytes on disk. A message that is gone already is no error.
func (s Stream) Erase(ctx context.Context, sequence uint64) error {
	err := s.call(ctx, "MSG.DELETE", map[string]any{"seq": sequence}, &struct{}{})
	if err == nil {
		return nil
	}
	// The server has one error for every cause, and their texts differ between its versions.
	if stored, lookErr := s.At(ctx, sequence); lookErr == nil && stored.Sequence == 0 {
		return nil
	}
	return err
}

// AllowsErase reports whether a stream's settings let messages be removed one by one.
func AllowsErase(info *jetstream.StreamInfo) bool {
	return !info.Config.DenyDelete && !info.Config.Sealed
}
