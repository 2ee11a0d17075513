package debezium

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Placeholder stands for a large value that an update did not change.
const Placeholder = "__debezium_unavailable_value"

// placeholders has the JSON of the placeholder in each type of column.
var placeholders = sync.OnceValue(func() map[string]bool {
	text := strconv.Quote(Placeholder)
	binary := strconv.Quote(base64.StdEncoding.EncodeToString([]byte(Placeholder)))
	hstore := "{" + text + ":" + text + "}"
	numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(Placeholder)), " ", ",")
	// Java's UUID of a name is one of version 3 with no namespace.
	id := uuid.UUID(md5.Sum([]byte(Placeholder)))
	id[6] = id[6]&0x0f | 0x30
	id[8] = id[8]&0x3f | 0x80

	forms := map[string]bool{}
	for _, form := range []string{text, binary, hstore, strconv.Quote(hstore), numbers} {
		forms[form] = true
	}
	for _, element := range []string{text, binary, strconv.Quote(id.String())} {
		forms["["+element+"]"] = true
	}
	return forms
})

// isPlaceholder reports whether a value is the placeholder.
func isPlaceholder(value tape.Value) bool {
	const longest = 1000
	if !mayBePlaceholder(value) {
		return false
	}
	text := value.JSON()
	if len(text) < len(Placeholder) || len(text) > longest {
		return false
	}
	if text[0] != '"' {
		text = bytes.Join(bytes.Fields(text), nil)
	}
	return placeholders()[string(text)]
}

// mayBePlaceholder rules out most values, so that they need not be printed.
func mayBePlaceholder(value tape.Value) bool {
	switch value.Kind() {
	case tape.String, tape.Escaped:
		return true
	case tape.Text, tape.Bytes:
		// The placeholder starts with an underscore, its base64 with an X, and an hstore with a brace.
		content := value.Bytes()
		return len(content) >= len(Placeholder) && bytes.ContainsAny(content[:1], "_X{")
	case tape.Array:
		return value.Size() == 2 || value.Size() == 1+len(Placeholder)
	case tape.Object:
		return value.Size() == 3
	}
	return false
}
