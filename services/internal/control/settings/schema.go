package settings

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/decode"
)

// The user writes lakemill.source.schema as a path. Where that is given, ReadSchemas puts the compiled file in its place,
// so no service ever opens a path from the settings. The value then has one of two forms:
//
//	NAME@DIGEST:PACKED  stored, with the compiled schema in gzip and base64
//	NAME@DIGEST         shown

const (
	digestDigits = 12
	// mostSchemaBytes bounds a schema's files together, and the compiled schema. mostPackedBytes bounds that once it is
	// compressed, since the settings travel in one message.
	mostSchemaBytes = 4 << 20
	mostPackedBytes = 256 << 10
)

// storedSchema is a value of lakemill.source.schema. Its zero value is none, and a shown one has no packed.
type storedSchema struct{ name, digest, packed string }

var errNotRead = errors.New("the file has not been read; set it with `lakemill config` or --config, which send its content")

func parseSchema(text string) (storedSchema, string, error) {
	at := strings.LastIndexByte(text, '@')
	digest, packed, _ := strings.Cut(text[at+1:], ":")
	if at < 0 || len(digest) != digestDigits {
		return storedSchema{}, "", errNotRead
	}
	return storedSchema{name: text[:at], digest: digest, packed: packed}, text, nil
}

// shownSchema leaves the content out of a value.
func shownSchema(text string) string {
	s, _, err := parseSchema(text)
	if err != nil {
		return text
	}
	return s.name + "@" + s.digest
}

// format is the one that the schema is for.
func (s storedSchema) format() string {
	if isAvroFile(s.name) {
		return decode.Avro
	}
	return decode.Protobuf
}

func isAvroFile(path string) bool {
	return strings.EqualFold(filepath.Ext(path), ".avsc") || strings.EqualFold(filepath.Ext(path), ".json")
}

func digestOf(compiled []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(compiled))[:digestDigits]
}

// packSchema returns the stored form.
func packSchema(name string, compiled []byte) (string, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(compiled); err != nil {
		return "", err
	}
	if err := w.Close(); err != nil {
		return "", err
	}
	if len(compiled) > mostSchemaBytes || packed.Len() > mostPackedBytes {
		return "", errLargeSchema
	}
	return name + "@" + digestOf(compiled) + ":" + base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}

var errLargeSchema = fmt.Errorf("the schema is past the limit of %d MiB, or of %d KiB once compiled and compressed; leave out what "+
	"the table's messages do not use", mostSchemaBytes>>20, mostPackedBytes>>10)

// unpack returns the compiled schema. Any client can send a stored form, so it trusts none.
func (s storedSchema) unpack() ([]byte, error) {
	if s.packed == "" {
		return nil, errNotRead
	}
	if len(s.packed) > base64.StdEncoding.EncodedLen(mostPackedBytes) {
		return nil, errLargeSchema
	}
	errDamaged := errors.New("the schema's content is damaged; set it again from its file")
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(s.packed)))
	if err != nil {
		return nil, errDamaged
	}
	compiled, err := io.ReadAll(io.LimitReader(r, mostSchemaBytes))
	if err != nil || digestOf(compiled) != s.digest {
		return nil, errDamaged
	}
	return compiled, nil
}
