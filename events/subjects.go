package events

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// The streams that lakemill creates.
const (
	// IngestStream holds the users' events until they are committed.
	IngestStream = "LAKEMILL_INGEST"
	// EventStream holds what lakemill announces.
	EventStream = "LAKEMILL_EVENTS"
)

// The headers that an ingest message may have.
const (
	// EncodingHeader is "gzip" or "zstd" for a compressed body.
	EncodingHeader = "Content-Encoding"
	// TypesHeader gives new columns their types, as a JSON object such as {"price":"decimal(10,2)"}.
	TypesHeader = "Lakemill-Types"
	// OnceHeader is reserved for `lakemill publish --once`, which says in it what part of a file the message holds.
	OnceHeader = "Lakemill-Once"
)

// SubscriptionBucket is the key-value bucket in which named subscriptions keep their place.
const SubscriptionBucket = "lakemill_subscriptions"

// MessageID makes a Nats-Msg-Id of a sender's own key, which can be any text. The ingest stream is shared,
// so the same key for two tables must give two ids.
func MessageID(table Table, key string) string {
	hash := sha256.Sum256([]byte(string(table) + " " + key))
	return hex.EncodeToString(hash[:16])
}

// MaxTables is how many tables one job takes.
const MaxTables = 10_000

// Kind is a subject's second token.
type Kind string

// The kinds of subject.
const (
	KindIngest    Kind = "ingest"
	KindCommit    Kind = "commit"
	KindFileAdded Kind = "file-added"
	KindFailure   Kind = "failure"
	KindRecovered Kind = "recovered"
	KindConfig    Kind = "config"
	KindJob       Kind = "job"
)

// Announced are the kinds that EventStream holds.
func Announced() []Kind {
	return []Kind{KindCommit, KindFileAdded, KindFailure, KindRecovered, KindConfig, KindJob}
}

// Subject is where messages of this kind about the table travel.
func (k Kind) Subject(table Table) string { return "lakemill." + string(k) + "." + string(table) }

// All is the filter for every subject of this kind.
func (k Kind) All() string { return "lakemill." + string(k) + ".>" }

// Type is the value of the CloudEvents header "ce-type" on events of this kind.
func (k Kind) Type() string { return "io.lakemill." + string(k) }

// ParseSubject splits one of lakemill's subjects. The table is empty when the subject names none.
// Tokens after the table, such as a shard, are ignored.
func ParseSubject(subject string) (Kind, Table) {
	tokens := strings.SplitN(subject, ".", 5)
	if len(tokens) < 2 || tokens[0] != "lakemill" {
		return "", ""
	}
	if len(tokens) < 4 || !validPart(tokens[2]) || !validPart(tokens[3]) || tokens[2] == ReservedNamespace {
		return Kind(tokens[1]), ""
	}
	return Kind(tokens[1]), Table(tokens[2] + "." + tokens[3])
}
