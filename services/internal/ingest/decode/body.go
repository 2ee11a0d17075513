package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/avrojson"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// maxBody bounds a message once it is decompressed, or turned from Avro into JSON.
const maxBody = 64 << 20

var errTooLarge = errors.New("it is past the limit of 64 MiB once unpacked")

// header ignores the letter case of names, as HTTP does and NATS does not.
func header(all nats.Header, name string) (key, value string) {
	for key, values := range all {
		if strings.EqualFold(key, name) && len(values) > 0 {
			return key, values[0]
		}
	}
	return "", ""
}

// isDeleteMarker reports whether the server itself stored the message, to say that a subject's last one has expired.
func isDeleteMarker(m *Message) bool {
	return len(m.Body) == 0 && m.Header.Get(jetstream.MarkerReasonHeader) != ""
}

// unpack gives a message as the JSON that it holds, under the headers that fit that.
func unpack(m *Message) (plain nats.Msg, unpacked bool, err error) {
	key, encoding := header(m.Header, events.EncodingHeader)
	if key == "" && !avrojson.IsContainer(m.Body) {
		return nats.Msg{Header: m.Header, Data: m.Body}, false, nil
	}
	plain.Header = nats.Header{}
	maps.Copy(plain.Header, m.Header)
	delete(plain.Header, key)
	if plain.Data, err = decompress(strings.ToLower(strings.TrimSpace(encoding)), m.Body); err != nil {
		return plain, true, fmt.Errorf("cannot unpack the message: %w", err)
	}
	if avrojson.IsContainer(plain.Data) {
		if err := fromAvro(&plain); err != nil {
			return plain, true, fmt.Errorf("cannot read the Avro container: %w", err)
		}
	}
	return plain, true, nil
}

func decompress(encoding string, body []byte) (_ []byte, err error) {
	var in io.Reader
	switch encoding {
	case "", "identity":
		return body, nil
	case "gzip":
		in, err = gzip.NewReader(bytes.NewReader(body))
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBody)); err == nil {
			defer decoder.Close()
		}
		in = decoder
	default:
		err = fmt.Errorf("%s is %.40q, and can be gzip or zstd", events.EncodingHeader, encoding)
	}
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(in, maxBody+1))
	}
	if len(body) > maxBody || errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return nil, errTooLarge
	}
	return body, err
}

func fromAvro(m *nats.Msg) error {
	reader, err := avrojson.NewReader(bytes.NewReader(m.Data), avrojson.Options{Limit: maxBody})
	if err != nil {
		return err
	}
	// An empty array is a message with no events, which a container with no records is.
	lines := []byte("[]")
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		lines = append(append(lines, '\n'), record...)
	}
	types, err := json.Marshal(reader.Types())
	m.Data = lines
	m.Header.Set(events.TypesHeader, string(types))
	return err
}

// addedFields are the columns that come from the message rather than from its events.
func (d *Decoder) addedFields(fields []byte, m *Message) []byte {
	if len(d.options.Routes) > 0 && m.Stream != events.IngestStream {
		for _, column := range subject.Columns(d.options.Routes, m.Subject) {
			fields = append(row.AppendQuoted(rowbuild.AppendAddedKey(fields, column.Name), []byte(strings.ToValidUTF8(column.Value, "\uFFFD"))), ',')
		}
	}
	if d.options.SourceColumns {
		fields = row.AppendQuoted(append(rowbuild.AppendAddedKey(fields, "_nats"), `{"subject":`...), []byte(strings.ToValidUTF8(m.Subject, "\uFFFD")))
		fields = strconv.AppendUint(append(fields, `,"sequence":`...), m.Sequence, 10)
		fields = append(m.Time.UTC().AppendFormat(append(fields, `,"time":"`...), time.RFC3339Nano), `"},`...)
	}
	return fields
}
