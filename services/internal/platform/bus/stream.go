package bus

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Stream looks things up in a stream. It always asks the stream's leader: the direct reads that
// nats.go prefers may come from a replica that lags, and decisions about loss rest on these.
type Stream struct {
	bus  *Bus
	Name string
}

// Stored is a message as the stream has it. Sequence is 0 if there is none.
type Stored struct {
	Subject  string    `json:"subject"`
	Sequence uint64    `json:"seq"`
	Time     time.Time `json:"time"`
	// RawHeader is the header as it is sent.
	RawHeader []byte `json:"hdrs"`
	// encoded is the body in base64. Most who ask have no use for it, and it can be large.
	encoded []byte
}

// Decode reads the message's body as JSON.
func (m Stored) Decode(into any) error {
	body, err := base64.StdEncoding.AppendDecode(nil, m.encoded)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// Content returns the message's header, which may be nil, and its body.
func (m Stored) Content() (header nats.Header, body []byte, err error) {
	if len(m.RawHeader) > 0 {
		header, err = nats.DecodeHeadersMsg(m.RawHeader)
		if err != nil {
			return nil, nil, err
		}
	}
	body, err = base64.StdEncoding.AppendDecode(nil, m.encoded)
	return header, body, err
}

// Stream names a stream, without asking for it.
func (b *Bus) Stream(name string) Stream { return Stream{b, name} }

// call makes a request to JetStream's API about the stream, such as "INFO".
func (s Stream) call(ctx context.Context, verb string, request, reply any) error {
	_, err := s.callForMessage(ctx, verb, request, reply)
	return err
}

// callForMessage is call for a reply that may hold a message. The message's body is not decoded into the reply,
// but returned in base64.
func (s Stream) callForMessage(ctx context.Context, verb string, request, reply any) (encoded []byte, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer, err := s.bus.Conn.RequestWithContext(ctx, s.bus.API("STREAM."+verb+"."+s.Name), body)
	if err == nil {
		encoded, err = decodeAnswer(answer.Data, reply)
	}
	if err != nil {
		return nil, Explain(fmt.Errorf("cannot read the stream %s: %w", s.Name, err))
	}
	return encoded, nil
}

// decodeAnswer decodes all of an API answer but its "data" field, which it returns. An error in the answer is its error.
func decodeAnswer(text []byte, reply any) (encoded []byte, err error) {
	// No JSON string can hold these bytes, and base64 has no quote.
	if before, rest, found := bytes.Cut(text, []byte(`,"data":"`)); found {
		encoded, rest, _ = bytes.Cut(rest, []byte(`"`))
		text = slices.Concat(before, rest)
	}
	if err := json.Unmarshal(text, reply); err != nil {
		return nil, err
	}
	if !bytes.Contains(text, []byte(`"error"`)) {
		return encoded, nil
	}
	var failure struct {
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(text, &failure); err != nil {
		return nil, err
	}
	if failure.Error != nil {
		return nil, failure.Error
	}
	return encoded, nil
}

// Info describes the stream. A missing one is jetstream.ErrStreamNotFound.
func (s Stream) Info(ctx context.Context) (*jetstream.StreamInfo, error) {
	info := new(jetstream.StreamInfo)
	return info, s.call(ctx, "INFO", struct{}{}, info)
}

// Subjects is Info with the count of messages on each subject that matches the filter.
func (s Stream) Subjects(ctx context.Context, filter string) (*jetstream.StreamInfo, error) {
	var first *jetstream.StreamInfo
	for offset := 0; ; {
		var page struct {
			jetstream.StreamInfo
			Total int `json:"total"`
		}
		if err := s.call(ctx, "INFO", map[string]any{"subjects_filter": filter, "offset": offset}, &page); err != nil {
			return nil, err
		}
		if first == nil {
			first = &page.StreamInfo
		} else {
			maps.Copy(first.State.Subjects, page.State.Subjects)
		}
		offset += len(page.State.Subjects)
		if offset >= page.Total || len(page.State.Subjects) == 0 {
			return first, nil
		}
	}
}

func (s Stream) get(ctx context.Context, request map[string]any) (Stored, error) {
	var reply struct {
		Message Stored `json:"message"`
	}
	encoded, err := s.callForMessage(ctx, "MSG.GET", request, &reply)
	reply.Message.encoded = encoded
	if errorCode(err) == jetstream.JSErrCodeMessageNotFound {
		return Stored{}, nil
	}
	return reply.Message, err
}

// At returns the message with this sequence.
func (s Stream) At(ctx context.Context, sequence uint64) (Stored, error) {
	return s.get(ctx, map[string]any{"seq": sequence})
}

// Last returns the newest message that matches the filter.
func (s Stream) Last(ctx context.Context, filter string) (Stored, error) {
	last, err := s.get(ctx, map[string]any{"last_by_subj": filter})
	if err != nil || last.Sequence != 0 || filter != ">" {
		return last, err
	}
	// For this filter the server looks only at the last sequence, whose message may have been removed.
	return s.searchLast(ctx)
}

// searchLast finds the newest message by halving the stream's sequences.
func (s Stream) searchLast(ctx context.Context) (last Stored, err error) {
	info, err := s.Info(ctx)
	if err != nil || info.State.Msgs == 0 {
		return Stored{}, err
	}
	for high := info.State.LastSeq; last.Sequence < high; {
		middle := last.Sequence + (high-last.Sequence)/2
		next, err := s.Next(ctx, middle, ">")
		if err != nil {
			return Stored{}, err
		}
		if next.Sequence == 0 {
			high = middle
		} else {
			last = next
		}
	}
	return last, nil
}

// Next returns the first message after a sequence that matches any of the filters.
func (s Stream) Next(ctx context.Context, after uint64, filters ...string) (first Stored, err error) {
	for _, filter := range filters {
		next, err := s.get(ctx, map[string]any{"seq": after + 1, "next_by_subj": filter})
		if err != nil {
			return Stored{}, err
		}
		if first.Sequence == 0 || next.Sequence != 0 && next.Sequence < first.Sequence {
			first = next
		}
	}
	return first, nil
}

// Before returns a sequence that parts the messages stored at or before a time from the later ones.
func (s Stream) Before(ctx context.Context, state jetstream.StreamState, t time.Time) (uint64, error) {
	low, high := max(state.FirstSeq, 1)-1, state.LastSeq
	switch {
	case state.Msgs == 0 || !state.LastTime.After(t):
		return high, nil
	case state.FirstTime.After(t):
		return low, nil
	}
	for low < high {
		middle := low + (high-low)/2
		next, err := s.Next(ctx, middle, ">")
		if err != nil {
			return 0, err
		}
		if next.Sequence == 0 || next.Time.After(t) {
			high = middle
		} else {
			low = min(next.Sequence, high)
		}
	}
	return low, nil
}

// Purge removes the messages below a sequence, on one subject or, with "", on all.
func (s Stream) Purge(ctx context.Context, subject string, below uint64) error {
	// To the server a sequence of 0 means everything.
	if below <= 1 {
		return nil
	}
	return s.call(ctx, "PURGE", jetstream.StreamPurgeRequest{Subject: subject, Sequence: below}, &struct{}{})
}
