package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This file has how a Publisher sends text that is not JSON. Each such text must become exactly one reject, so it never
// shares a message with events. It shares one with other broken lines only where the writer is sure to tell them apart.

const (
	// mostBroken is how many texts are taken before they are sent.
	mostBroken = 4096
	// longestOpenRun bounds the unclosed objects in a row in one message. The writer parses each of them to the run's end.
	longestOpenRun = 16
)

// brokenTexts are those that wait to be sent.
type brokenTexts struct {
	messages     []brokenMessage
	count, bytes int
	// joinable is set if the last message may take more lines, and openRun counts the unclosed objects at its end.
	joinable bool
	openRun  int
}

type brokenMessage struct {
	*nats.Msg
	texts int
}

// brokenKind is how a text behaves among other lines.
type brokenKind int

const (
	// needsOwnMessage is a text that could be read as events, or as a part of the line before it.
	needsOwnMessage brokenKind = iota
	// failsInItself is a line that is wrong whatever follows it.
	failsInItself
	// unclosedObject is a line that a later one could complete.
	unclosedObject
)

func kindOfBroken(text []byte) brokenKind {
	// The writer reads a line that begins so as the inside of a pretty-printed value, an array, or a byte-order mark.
	const unsafeStarts = " \t\"}],[\xef"
	const avroMagic = "Obj\x01"
	switch {
	case len(text) == 0, strings.IndexByte(unsafeStarts, text[0]) >= 0, bytes.HasPrefix(text, []byte(avroMagic)):
		return needsOwnMessage
	case bytes.ContainsAny(text, "\r\n"), bytes.ContainsAny(text[len(text)-1:], " \t"):
		return needsOwnMessage
	case !bytes.Contains(text, []byte("{")):
		return failsInItself
	}

	line := io.MultiReader(bytes.NewReader(text), strings.NewReader("\n"))
	err := json.NewDecoder(line).Decode(new(json.RawMessage))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return unclosedObject
	case err != nil, json.Valid(text): // what is wrong with valid JSON is its UTF-8
		return failsInItself
	}
	return needsOwnMessage
}

// addBroken takes a text that is not JSON.
func (p *Publisher) addBroken(text []byte) {
	b := &p.broken
	kind := kindOfBroken(text)
	joins := b.joinable && kind != needsOwnMessage
	if joins && b.openRun > 0 {
		// A line that opens an object and never closes it cannot close those before it either.
		joins = text[0] == '{' && b.openRun < longestOpenRun
	}

	if joins {
		last := &b.messages[len(b.messages)-1]
		last.Data = append(last.Data, '\n')
		last.Data = append(last.Data, text...)
		last.texts++
	} else {
		b.messages = append(b.messages, brokenMessage{Msg: p.newMessage(p.nextID(), bytes.Clone(text)), texts: 1})
		b.openRun = 0
	}
	b.count++
	b.bytes += len(text) + len("\n")
	b.joinable = kind != needsOwnMessage
	if kind == unclosedObject {
		b.openRun++
	} else {
		b.openRun = 0
	}
}

// sendBroken sends many messages before it waits for the first acknowledgement.
func (p *Publisher) sendBroken(ctx context.Context) error {
	const window = 512
	b := &p.broken
	// A message that has been tried may be stored under its id, so it must not change.
	b.joinable = false
	for len(b.messages) > 0 {
		if err := p.sendBrokenAtOnce(ctx, min(len(b.messages), window)); err != nil {
			return err
		}
	}
	*b = brokenTexts{}
	return nil
}

// sendBrokenAtOnce sends the first few messages. One that gets no acknowledgement is sent again, which also finds out
// what is wrong.
func (p *Publisher) sendBrokenAtOnce(ctx context.Context, count int) error {
	b := &p.broken
	futures := make([]jetstream.PubAckFuture, count)
	for i := range futures {
		future, err := p.client.js.PublishMsgAsync(b.messages[i].Msg, jetstream.WithRetryAttempts(0))
		if err != nil {
			break
		}
		futures[i] = future
	}

	waiting, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	for _, future := range futures {
		message := b.messages[0]
		if future == nil || !acknowledged(waiting, future) {
			if err := p.send(ctx, message.Msg); err != nil {
				return err
			}
		}
		p.stored += int64(message.texts)
		b.messages = b.messages[1:]
	}
	return nil
}

func acknowledged(ctx context.Context, future jetstream.PubAckFuture) bool {
	select {
	case <-future.Ok():
		return true
	case <-future.Err():
		return false
	case <-ctx.Done():
		return false
	}
}
