package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Where an account demands max_bytes of every stream and no flag gives it, a new stream asks for
// these sizes, and then for half as much until the server agrees.
const (
	// ingestBytes is for an account with no limit on its storage. Otherwise ingest asks for half of that.
	ingestBytes = 768 << 20
	// eventShare is how many times larger the ingest stream is than the event stream.
	eventShare    = 8
	leaseBytes    = 4 << 20
	smallestBytes = 32 << 10
)

// EnsureStreams makes whatever is missing of the streams and the lease bucket. Of a stream that
// exists it changes only the limits that were given. It refuses a stream that could lose messages.
func (b *Bus) EnsureStreams(ctx context.Context) error {
	var major, minor int
	version := b.Conn.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major == 2 && minor < 10 {
		return fault.Permanentf("use nats-server 2.10 or later", "nats-server %s is too old", version)
	}
	ingest, err := b.ensureStream(ctx, ingestConfig(), b.limits, 0)
	if err != nil {
		return err
	}
	for _, caution := range ingestCautions(ingest) {
		b.Log.Warn("the ingest stream has an unusual setting", "stream", ingest.Name, "setting", caution)
	}
	eventLimits := Limits{Bytes: b.limits.EventBytes, Replicas: b.limits.Replicas}
	if _, err := b.ensureStream(ctx, eventConfig(), eventLimits, ingest.MaxBytes/eventShare); err != nil {
		return err
	}
	if _, err := b.leaseBucket(ctx); err != nil {
		return Explain(err)
	}
	if b.limits.Replicas != 0 {
		if _, err := b.ensureStream(ctx, leaseConfig(ingest.Replicas), Limits{Replicas: b.limits.Replicas}, leaseBytes); err != nil {
			return err
		}
	}
	b.ensureProbeStream(ctx, ingest.Replicas)
	return nil
}

func ingestConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:        events.IngestStream,
		Description: "Events on their way into lakemill's tables.",
		Subjects:    []string{events.KindIngest.All()},
		// At a limit the publisher gets an error, and nothing is dropped.
		Discard:              jetstream.DiscardNew,
		DiscardNewPerSubject: true,
		MaxMsgsPerSubject:    DefaultPerSubject,
	}
}

func eventConfig() jetstream.StreamConfig {
	config := jetstream.StreamConfig{Name: events.EventStream, Description: "What lakemill announces.", MaxAge: 7 * 24 * time.Hour}
	for _, kind := range events.Announced() {
		config.Subjects = append(config.Subjects, kind.All())
	}
	return config
}

// leaseConfig is the stream of a key-value bucket. CreateKeyValue would ask for a duplicate window
// of two minutes, which a server's limits can forbid.
func leaseConfig(replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:              "KV_" + LeaseBucket,
		Subjects:          []string{"$KV." + LeaseBucket + ".>"},
		Storage:           jetstream.MemoryStorage,
		Replicas:          replicas,
		MaxMsgsPerSubject: 1,
		Discard:           jetstream.DiscardNew,
		AllowRollup:       true,
		AllowDirect:       true,
		DenyDelete:        true,
	}
}

// createLeaseBucket keeps the leases in memory, or in files where the server or the account has no memory storage.
func (b *Bus) createLeaseBucket(ctx context.Context) error {
	// Leases must outlive a node if the events do, whichever replica happens to make the bucket.
	ingest, err := b.Stream(events.IngestStream).Info(ctx)
	if err != nil {
		return err
	}
	config := leaseConfig(ingest.Config.Replicas)
	err = b.createStream(ctx, config, leaseBytes)
	if isTooLarge(err) {
		config.Storage = jetstream.FileStorage
		err = b.createStream(ctx, config, leaseBytes)
	}
	if err != nil {
		return fmt.Errorf("cannot set up the bucket %s: %w", LeaseBucket, err)
	}
	return nil
}

// ensureStream returns the stream's configuration. For wantedBytes, see createStream.
func (b *Bus) ensureStream(
	ctx context.Context, config jetstream.StreamConfig, limits Limits, wantedBytes int64,
) (jetstream.StreamConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	stream, err := b.JS.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		limits.apply(&config)
		err = b.createStream(ctx, config, wantedBytes)
		if err == nil {
			stream, err = b.JS.Stream(ctx, config.Name)
		}
	}
	if err == nil {
		config, err = b.adjustStream(ctx, stream.CachedInfo().Config, limits)
		if fault.Hint(err) != "" {
			return config, err
		}
	}
	if err != nil {
		return config, Explain(fmt.Errorf("cannot set up the stream %s: %w", config.Name, err))
	}
	return config, nil
}

// adjustStream gives a stream the limits, if it is fit for use with them.
func (b *Bus) adjustStream(ctx context.Context, config jetstream.StreamConfig, limits Limits) (jetstream.StreamConfig, error) {
	changed := limits.apply(&config)
	if err := checkFitness(config); err != nil || !changed {
		return config, err
	}
	if config.Name == events.IngestStream {
		if err := b.checkIngestFits(ctx, limits); err != nil {
			return config, err
		}
	}
	_, err := b.JS.UpdateStream(ctx, config)
	return config, err
}

// checkIngestFits refuses limits below what the ingest stream holds. The server would meet them by
// removing the oldest messages, whatever the stream's discard policy.
func (b *Bus) checkIngestFits(ctx context.Context, limits Limits) error {
	const wayOut = "start without %s until the tables have committed and lakemill.ingest.keep has passed, or give a higher limit"
	info, err := b.Stream(events.IngestStream).Subjects(ctx, events.KindIngest.All())
	if err != nil {
		return err
	}
	if limits.Bytes > 0 && info.State.Bytes > uint64(limits.Bytes) {
		return fault.Permanentf(fmt.Sprintf(wayOut, "--ingest-max-bytes"), "the stream %s holds %s, so a limit of %s would drop messages",
			events.IngestStream, humanize.IBytes(info.State.Bytes), humanize.IBytes(uint64(limits.Bytes)))
	}
	for subject, count := range info.State.Subjects {
		if limits.PerSubject > 0 && count > uint64(limits.PerSubject) {
			return fault.Permanentf(fmt.Sprintf(wayOut, "--ingest-max-per-subject"),
				"the stream %s holds %d messages on %s, so a limit of %d would drop some",
				events.IngestStream, count, subject, limits.PerSubject)
		}
	}
	return nil
}

// createStream succeeds also if someone else has just made the stream. If the account demands max_bytes,
// the stream gets wantedBytes or as much of that as can be had. With no wantedBytes it asks for the
// ingest stream's share.
func (b *Bus) createStream(ctx context.Context, config jetstream.StreamConfig, wantedBytes int64) error {
	_, err := b.JS.CreateStream(ctx, config)
	if errorCode(err) == codeMaxBytesRequired {
		if wantedBytes <= 0 {
			wantedBytes = b.ingestShare(ctx, config.Replicas)
		}
		err = b.createAsLargeAsAllowed(ctx, config, wantedBytes)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil
	}
	return err
}

func (b *Bus) ingestShare(ctx context.Context, replicas int) int64 {
	storage, err := b.AccountStorage(ctx, replicas)
	if err != nil || storage.Limit <= 0 {
		return ingestBytes
	}
	return storage.Limit / 2
}

func (b *Bus) createAsLargeAsAllowed(ctx context.Context, config jetstream.StreamConfig, wantedBytes int64) error {
	for config.MaxBytes = max(wantedBytes, smallestBytes); ; config.MaxBytes /= 2 {
		_, err := b.JS.CreateStream(ctx, config)
		if err == nil {
			size := humanize.IBytes(uint64(config.MaxBytes))
			b.Log.Info("the NATS account demands a size for each stream", "stream", config.Name, "size", size)
		}
		if !isTooLarge(err) || config.MaxBytes/2 < smallestBytes {
			return err
		}
	}
}

// isTooLarge reports whether a stream was refused for the storage that it asked for.
func isTooLarge(err error) bool {
	codes := []jetstream.ErrorCode{codeNoStorage, codeNoMemory, codeMaxBytesTooLarge, codeNoSuitablePeers, codeServerFull}
	return slices.Contains(codes, errorCode(err))
}

func (l Limits) apply(config *jetstream.StreamConfig) (changed bool) {
	if l.PerSubject != 0 && l.PerSubject != config.MaxMsgsPerSubject {
		config.MaxMsgsPerSubject = l.PerSubject
		changed = true
	}
	if l.Bytes != 0 && l.Bytes != config.MaxBytes {
		config.MaxBytes = l.Bytes
		changed = true
	}
	if l.Replicas != 0 && l.Replicas != config.Replicas {
		config.Replicas = l.Replicas
		changed = true
	}
	return changed
}
