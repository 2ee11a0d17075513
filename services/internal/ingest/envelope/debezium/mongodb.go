package debezium

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/connect"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// MongoDB's connector sends a document as a string of Extended JSON, in which an object such as {"$oid": "…"} stands
// for one value. Its strict, relaxed and extended modes spell those differently.

var (
	errNoPreImage = errors.New(`the delete has no "before", so nothing names its document; set the connector's ` +
		`capture.mode=change_streams_update_full_with_pre_image, and enable changeStreamPreAndPostImages on the collection`)
	errNoDocument = errors.New(`the change event has no document in "after"; unless that was deleted meanwhile, ` +
		`set the connector's capture.mode=change_streams_update_full_with_pre_image`)
)

func isFromMongoDB(event, before, after tape.Value) bool {
	if before.Kind() == tape.Object || after.Kind() == tape.Object {
		return false
	}
	return before.Content() != "" || after.Content() != "" || event.Get(sourceKey).Get("connector").Content() == "mongodb"
}

func readDocuments(p *payload, before, after tape.Value) (err error) {
	p.origin = rowbuild.Document
	p.before, err = readDocument(before)
	if err != nil {
		return err
	}
	p.after, err = readDocument(after)
	return err
}

// readDocument returns the members of the document in a string, on that string's tape.
func readDocument(text tape.Value) ([]tape.Member, error) {
	content := text.Content()
	if content == "" {
		return nil, nil
	}
	parsed := tape.Tape{MaxTokens: text.Tape.MaxTokens}
	end, err := parsed.Parse([]byte(content), 0)
	if errors.Is(err, tape.ErrFull) {
		text.Tape.Reserve(parsed.MaxTokens) // it makes the event's tape full too
	}
	if err != nil {
		return nil, fmt.Errorf("the change event's document is not JSON: %w", err)
	}
	if tape.SkipSpace([]byte(content), end) < len(content) {
		return nil, errors.New("the change event's document has more after its end")
	}
	if !text.Tape.Reserve(len(parsed.Tokens)) {
		return nil, tape.ErrFull
	}
	document := text.Tape.Value(uint32(len(text.Tape.Tokens)))
	if !appendPlain(text.Tape, parsed.Value(0)) {
		return nil, errors.New("the change event's document has text that is not Unicode, or a number out of range")
	}
	return document.Members(), nil
}

// appendPlain copies a value from another tape, with a typed value for each of MongoDB's.
func appendPlain(to *tape.Tape, v tape.Value) (ok bool) {
	kind, text, ok := v.Scalar()
	switch kind {
	case tape.Null:
		to.AppendNull()
	case tape.True, tape.False:
		to.AppendBool(kind == tape.True)
	case tape.String:
		to.AppendText(text)
	case tape.Integer, tape.Real:
		return appendNumber(to, string(text))
	case tape.Array:
		array := to.Open(tape.Array)
		for element := range v.Elements() {
			ok = ok && appendPlain(to, element)
		}
		to.Close(array)
	default:
		if appendExtended(to, v) {
			return true
		}
		object := to.Open(tape.Object)
		for key, value := range v.Pairs() {
			ok = ok && appendPlain(to, key) && appendPlain(to, value)
		}
		to.Close(object)
	}
	return ok
}

func appendNumber(to *tape.Tape, text string) bool {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		to.AppendLong(n)
		return true
	}
	value, err := strconv.ParseFloat(text, 64)
	if err == nil {
		to.AppendDouble(value)
	}
	return err == nil
}

// appendExtended appends the value that an object stands for. It reports false for any other object, which stays one.
func appendExtended(to *tape.Tape, object tape.Value) bool {
	if object.Size() == 1 {
		return false
	}
	name := object.Tape.Value(object.At + 1).Content()
	value := object.Tape.Value(object.At + 2)
	if name == "$binary" {
		return appendBinary(to, value)
	}
	if object.Size() != 2+value.Size() {
		return false
	}
	switch name {
	case "$oid", "$uuid", "$numberDecimal":
		return value.Content() != "" && appendPlain(to, value)
	case "$numberLong", "$numberInt", "$numberDouble":
		return appendNumber(to, value.Content())
	case "$date":
		return appendDate(to, value)
	}
	return false
}

// appendBinary takes base64, which the relaxed and the extended mode put inside a further object.
func appendBinary(to *tape.Tape, value tape.Value) bool {
	if value.Kind() == tape.Object {
		value = value.Get("base64")
	}
	data, err := base64.StdEncoding.DecodeString(value.Content())
	if err != nil || !value.Exists() {
		return false
	}
	to.AppendBytes(data)
	return true
}

// appendDate takes milliseconds since 1970, as a number or a $numberLong, or else ISO 8601.
func appendDate(to *tape.Tape, value tape.Value) bool {
	millis, ok := connect.WholeNumber(value)
	if long, err := strconv.ParseInt(value.Get("$numberLong").Content(), 10, 64); err == nil {
		millis = long
		ok = true
	}
	at := time.UnixMilli(millis)
	if !ok {
		var err error
		at, err = time.Parse(time.RFC3339, value.Content())
		ok = err == nil
	}
	if !ok || !scalar.InstantInCalendar(at) {
		return false
	}
	to.AppendTimestampTz(at)
	return true
}
