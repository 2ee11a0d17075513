package tablewriter

import (
	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// EventCounter returns a function that gives the number of rows and rejects that a writer makes of a message.
// It is not safe for concurrent use.
func EventCounter(debezium bool) (func(*nats.Msg) uint64, error) {
	decoder, err := rowbuild.New(schema.Empty(), 0, rowbuild.Options{Debezium: debezium})
	if err != nil {
		return nil, err
	}
	// A decoder that refuses everything splits a message as ever, and makes a reject of each event.
	decoder.Refuse = "only counted"
	var refused []rowbuild.Reject
	return func(m *nats.Msg) uint64 {
		plain, err := unpack(m)
		if err == nil {
			_, types := header(plain.Header, events.TypesHeader)
			err = decoder.Declare(types)
		}
		if err == nil {
			refused, err = decoder.Message(plain.Data, refused[:0])
		}
		if err != nil {
			return 1 // the message is rejected whole
		}
		return uint64(len(refused))
	}, nil
}
