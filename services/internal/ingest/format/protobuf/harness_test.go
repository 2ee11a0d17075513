package protobuf

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// testType is a message type of a compiled schema.
type testType struct {
	protoreflect.MessageDescriptor
	compiled []byte
}

func newTestType(t testing.TB, file, name string, find Finder) testType {
	compiled, err := Compile(file, find)
	require.NoError(t, err)
	linked, err := link(compiled)
	require.NoError(t, err)
	descriptor, err := linked.byName(name)
	require.NoError(t, err)
	return testType{descriptor, compiled}
}

// fromTestdata returns a message of everything.proto.
func fromTestdata(t testing.TB, message string) testType {
	return newTestType(t, "everything.proto", "test."+message, func(name string) (Source, error) {
		text, err := os.ReadFile(filepath.Join("testdata", name))
		return Source{Text: string(text)}, err
	})
}

// declared returns the message M of a proto3 file with this text.
func declared(t testing.TB, text string) testType {
	return newTestType(t, "m.proto", "M", func(name string) (Source, error) {
		if name != "m.proto" {
			return Source{}, fs.ErrNotExist
		}
		return Source{Text: `syntax = "proto3"; ` + text}, nil
	})
}

// encode has Google's library make a body of a message in the text format.
func (m testType) encode(t testing.TB, text string) []byte {
	made := dynamicpb.NewMessage(m.MessageDescriptor)
	require.NoError(t, prototext.Unmarshal([]byte(text), made))
	body, err := proto.MarshalOptions{Deterministic: true}.Marshal(made)
	require.NoError(t, err)
	return body
}

// table is a reader with a format.Sink that hands each event to a row builder.
type table struct {
	t      testing.TB
	reader format.Reader
	rows   *rowbuild.Builder
	// fast allows the fast path.
	fast  bool
	spare int64
	types *format.Types
	// events has the JSON of those that took the tape.
	events, reasons []string
}

func newTable(t testing.TB, m testType, fast bool) *table {
	rows, err := rowbuild.New(schema.Empty(), 0, rowbuild.Options{})
	require.NoError(t, err)
	made := &table{t: t, rows: rows, fast: fast, spare: 64 << 20}
	made.use(m)
	return made
}

func (s *table) use(m testType) {
	newReader, err := Open(format.Options{Schema: m.compiled, Message: string(m.FullName()), Align: s.rows.Align})
	require.NoError(s.t, err)
	s.reader = newReader()
}

func (s *table) read(bodies ...[]byte) {
	for _, body := range bodies {
		require.NoError(s.t, s.reader.Read(&message.Message{Body: body}, s))
		s.rows.Keep()
	}
}

// seal returns the batch, with its rows as JSON.
func (s *table) seal() (batch rowbuild.Batch, rows []string) {
	batch = s.rows.Seal()
	for r := range batch.Rows.All() {
		rows = append(rows, rowtest.JSON(batch.Schema, r))
	}
	return batch, rows
}

func (s *table) Declare(types *format.Types)    { s.types = types }
func (s *table) Reject(reason string, _ []byte) { s.reasons = append(s.reasons, reason) }
func (s *table) Empty()                         { s.Reject("empty", nil) }
func (s *table) Spare() int64                   { return s.spare }
func (s *table) Spend(int64)                    {}

func (s *table) Shortcut() (format.Shortcut, bool) { return format.Shortcut{Rows: s.rows}, s.fast }

func (s *table) Event(event tape.Value, _ []byte) error {
	if event.HasBadText() {
		s.Reject("not UTF-8", nil)
		return nil
	}
	s.events = append(s.events, string(event.JSON()))
	reason, err := s.rows.Add(&rowbuild.Change{Row: event, Types: s.types.Pins})
	require.Empty(s.t, reason)
	return err
}
