package decode

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/platform/compress"
)

var errTooLarge = errors.New("it is past the limit of 64 MiB once unpacked")

// isDeleteMarker reports whether the server itself stored the message, to say that a subject's last one has expired.
func isDeleteMarker(m *Message) bool {
	return len(m.Body) == 0 && m.Header.Get(jetstream.MarkerReasonHeader) != ""
}

// MayBeLarge reports whether a message can become many rows: it is long, compressed, or in a format that may be.
func (m *Message) MayBeLarge() bool {
	const long = 32 << 10
	if len(m.Body) > long || findMarkedFormat(m.Body) >= 0 {
		return true
	}
	key, _ := message.FindHeader(m.Header, events.EncodingHeader)
	return key != ""
}

// unpack undoes a message's Content-Encoding, and takes that header away. It reports whether there was one.
// It returns ErrNoRoom for a body that may be within the limit, but is past spare.
func unpack(m *message.Message, spare int64) (encoded bool, err error) {
	key, encoding := message.FindHeader(m.Header, events.EncodingHeader)
	if key == "" {
		return false, nil
	}
	m.Header = maps.Clone(m.Header)
	delete(m.Header, key)
	m.Body, err = decompress(strings.ToLower(strings.TrimSpace(encoding)), m.Body, spare)
	if err != nil {
		return true, fmt.Errorf("cannot unpack the message: %w", err)
	}
	return true, nil
}

func decompress(encoding string, body []byte, spare int64) ([]byte, error) {
	decompressor := compress.Decompressor{MaxWindow: format.MaxBody}
	switch encoding {
	case "", "identity":
		return body, nil
	case "gzip":
		decompressor.Codec = compress.Gzip
	case "zstd":
		decompressor.Codec = compress.Zstd
	default:
		return nil, fmt.Errorf("%s is %.40q, and can be gzip or zstd", events.EncodingHeader, encoding)
	}
	body, err := decompressor.Block(body, int(min(spare, format.MaxBody)))
	if errors.Is(err, compress.ErrTooLarge) && spare < format.MaxBody {
		return nil, ErrNoRoom
	}
	if errors.Is(err, compress.ErrTooLarge) || compress.IsWindowTooLarge(err) {
		return nil, errTooLarge
	}
	return body, err
}
