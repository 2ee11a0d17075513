// Package kv is the envelope of a value in a NATS KV bucket. The message's subject has the key, its sequence is the
// revision, and its headers say whether it deletes the key.
package kv

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// The columns that each row of a mirror has.
const (
	KeyColumn      = "_key"
	RevisionColumn = "_revision"
)

const (
	subjectPrefix   = "$KV."
	operationHeader = "KV-Operation"
)

// ErrNoKey is the reason to reject a message that no KV client has stored.
var ErrNoKey = errors.New("the subject names no key of a bucket")

// Stream is the name of a bucket's stream.
func Stream(bucket string) string { return "KV_" + bucket }

// Subject is that of a key's messages.
func Subject(bucket, key string) string { return subjectPrefix + bucket + "." + key }

// ParseSubject is the reverse of Subject. It reports false for any other subject, and for one with a wildcard, which
// could not be looked up again.
func ParseSubject(subject string) (bucket, key string, ok bool) {
	rest, ok := strings.CutPrefix(subject, subjectPrefix)
	if !ok || !utf8.ValidString(rest) || strings.ContainsAny(rest, "*> \t\r\n") || strings.Contains(rest+".", "..") {
		return "", "", false
	}
	return strings.Cut(rest, ".")
}

// Deletes reports whether a message with this header leaves its key with no value, as nats.go's Get has it. A client
// stores such a marker for a delete or a purge, and the server for a value that has expired.
func Deletes(header nats.Header) bool {
	if operation := header.Get(operationHeader); operation != "" {
		return operation == "DEL" || operation == "PURGE"
	}
	reason := header.Get(jetstream.MarkerReasonHeader)
	return reason == "MaxAge" || reason == "Purge" || reason == "Remove"
}

// DeleteHeader returns the header of a client's delete.
func DeleteHeader() nats.Header { return nats.Header{operationHeader: {"DEL"}} }

// Deletion appends a row to the tape, and returns the change that removes the row of a message's key.
func Deletion(m *message.Message, t *tape.Tape) (rowbuild.Change, error) {
	_, key, ok := ParseSubject(m.Subject)
	if !ok {
		return rowbuild.Change{}, ErrNoKey
	}
	row := t.Open(tape.Object)
	t.AppendString(KeyColumn)
	t.AppendString(key)
	return rowbuild.Change{Op: rowbuild.DeleteNow, Row: t.Close(row)}, nil
}

type value struct{}

// New returns the envelope for one table. It is for the messages that put a value.
func New(envelope.Table) envelope.Envelope { return value{} }

func (value) SkipsEmpty() bool { return false }

func (value) Transparent() (mark string, ok bool) { return "", false }

func (value) Open(m *message.Message, event tape.Value) (action envelope.Action, err error) {
	if event.Kind() != tape.Object {
		return action, fmt.Errorf("the value is %s, and no object; lakemill.source.format=value takes any", rowbuild.Describe(event))
	}
	_, key, ok := ParseSubject(m.Subject)
	if !ok {
		action.Row = event
		return action, ErrNoKey
	}

	t := event.Tape
	row := t.Open(tape.Object)
	t.AppendString(KeyColumn)
	t.AppendString(key)
	t.AppendString(RevisionColumn)
	t.AppendLong(int64(m.Sequence))
	for name, field := range event.Pairs() {
		appendName(name)
		t.AppendCopy(field)
	}
	action.Row = t.Close(row)
	return action, nil
}

// appendName appends the name of a value's field, with a suffix if it could pass for the key or the revision.
func appendName(name tape.Value) {
	_, text, _ := name.Scalar()
	column := string(rowbuild.NameOfKey(text))
	if strings.EqualFold(column, KeyColumn) || strings.EqualFold(column, RevisionColumn) {
		name.Tape.AppendString(column + "_1")
	} else {
		name.Tape.AppendCopy(name)
	}
}
