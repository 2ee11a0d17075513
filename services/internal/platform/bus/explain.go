package bus

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Error codes of JetStream's API, as nats-server's errors.json has them.
const (
	codeAccountFull         jetstream.ErrorCode = 10002
	codeNoSuitablePeers     jetstream.ErrorCode = 10005
	codeServerFull          jetstream.ErrorCode = 10023
	codeTooManyStreams      jetstream.ErrorCode = 10027
	codeNoMemory            jetstream.ErrorCode = 10028
	codeNoStorage           jetstream.ErrorCode = 10047
	codeSubjectsOverlap     jetstream.ErrorCode = 10065
	codeReplicasNeedCluster jetstream.ErrorCode = 10074
	codeStoreFailed         jetstream.ErrorCode = 10077
	codeMaxBytesRequired    jetstream.ErrorCode = 10113
	codeNoTier              jetstream.ErrorCode = 10120
	codeMaxBytesTooLarge    jetstream.ErrorCode = 10122
	codeInactiveThreshold   jetstream.ErrorCode = 10153
	// codePublishInFlight is a cluster's answer to a conditional publish while another on the subject is under way.
	codePublishInFlight jetstream.ErrorCode = 10164
)

// errorCode returns the code of JetStream's API in err's chain, or 0.
func errorCode(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	// Watermill publishes through the older API of nats.go, which has its own type.
	if api, ok := errors.AsType[*nats.APIError](err); ok {
		return jetstream.ErrorCode(api.ErrorCode)
	}
	return 0
}

// isOutOfRoom reports whether a write was refused for a limit on storage.
func isOutOfRoom(err error) bool {
	code := errorCode(err)
	return code == codeAccountFull || code == codeServerFull || code == codeStoreFailed
}

const (
	// makeRoomHint goes with a limit that lakemill's streams share with others.
	makeRoomHint = "committed messages are purged by themselves; mend any table that is not committing, " +
		"cap the event stream with --events-max-bytes, or raise "
	noJetStreamHint = "start nats-server with JetStream (-js); if JetStream is in another domain, " +
		"as from behind a leaf node, give that domain's name with --nats-domain"
)

// Explain gives an error of NATS its class and hint, unless it has them.
func Explain(err error) error {
	if err == nil || fault.Hint(err) != "" {
		return err
	}
	class, hint := advise(err)
	return fault.New(class, err, hint)
}

func advise(err error) (fault.Class, string) {
	switch {
	case errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		return fault.Retryable, "enable JetStream for the NATS account; " +
			"if it is in another domain, give that domain's name with --nats-domain"
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, nats.ErrNoResponders):
		// A cluster that is choosing its leader answers so too.
		return fault.Retryable, noJetStreamHint
	case errors.Is(err, jetstream.ErrStreamNotFound), errors.Is(err, nats.ErrNoStreamResponse):
		return fault.Retryable, "lakemill makes its own streams when a service starts; make any other with `nats stream add`, " +
			"and a bucket with `nats kv add`"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout):
		return fault.Retryable, "check that NATS is up, that its disk has room, and that the NATS user has the permissions"
	}
	switch errorCode(err) {
	case 0:
		return fault.Retryable, "check that NATS is up and has JetStream (-js)"
	case codeReplicasNeedCluster:
		return fault.Permanent, "leave out --stream-replicas, or point --nats at a cluster"
	case codeNoTier:
		return fault.Permanent, "set --stream-replicas to a number of replicas for which the NATS account has limits"
	case codeNoSuitablePeers:
		return fault.Retryable, "lower --stream-replicas or --ingest-max-bytes, or bring up more NATS servers that have room"
	case codeNoStorage:
		return fault.Retryable, "lower --ingest-max-bytes or --events-max-bytes, or give the NATS server or account more file storage"
	case codeMaxBytesTooLarge:
		return fault.Permanent, "lower --ingest-max-bytes or --events-max-bytes to what the NATS account allows one stream"
	case codeTooManyStreams:
		return fault.Permanent, "raise max_streams of the NATS account: lakemill needs three streams, and makes use of five"
	case codeSubjectsOverlap:
		return fault.Permanent, "remove lakemill's subjects from the other stream"
	case codeServerFull:
		return fault.Retryable, makeRoomHint + "max_file_store of the NATS server"
	case codeAccountFull:
		return fault.Retryable, makeRoomHint + "the file storage of the NATS account"
	}
	return fault.Retryable, "NATS refused the request; look up the error's code, and see the server's log"
}
