package e2e

// A search for a word in all that a job holds. It decodes with libraries that others wrote, and uses none of lakemill's code.

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/johannesboyne/gofakes3"
	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// traces returns the places that have a word: files of the warehouse, of the writers and of the bus, and messages.
func (j *job) traces(word string) (places []string) {
	j.t.Helper()
	for _, folder := range []string{j.warehouse, filepath.Join(j.dir, "data"), filepath.Join(j.dir, "bus")} {
		err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			var data []byte
			if err == nil && !entry.IsDir() {
				data, err = os.ReadFile(path)
			}
			// The job is running, so files come and go.
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			if err != nil {
				return err
			}
			decoded, err := decodeAnything(path, data)
			if strings.Contains(path+decoded, word) {
				places = append(places, strings.TrimPrefix(path, j.dir+"/"))
			}
			return err
		})
		require.NoError(j.t, err)
	}
	for _, name := range []string{events.IngestStream, events.EventStream} {
		places = append(places, j.tracesOnStream(name, word)...)
	}
	return places
}

// traces is job.traces for a warehouse on the fake S3.
func (b lakeBucket) traces(t testing.TB, word string) (places []string) {
	listed, err := b.backend.ListBucket("lake", nil, gofakes3.ListBucketPage{})
	require.NoError(t, err)
	for _, object := range listed.Contents {
		data, err := b.get("s3://lake/" + object.Key)
		if err != nil {
			continue // it has gone since the listing
		}
		decoded, err := decodeAnything(object.Key, data)
		require.NoError(t, err)
		if strings.Contains(object.Key+decoded, word) {
			places = append(places, object.Key)
		}
	}
	return places
}

func (j *job) tracesOnStream(name, word string) (places []string) {
	stream, err := j.js.Stream(j.ctx(), name)
	require.NoError(j.t, err)
	for sequence := uint64(1); ; {
		m, err := stream.GetMsg(j.ctx(), sequence, jetstream.WithGetMsgSubject(">"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return places
		}
		require.NoError(j.t, err)
		if strings.Contains(fmt.Sprint(m.Subject, m.Header, string(m.Data)), word) {
			places = append(places, name+" "+m.Subject)
		}
		sequence = m.Sequence + 1
	}
}

var base64Text = regexp.MustCompile(`"[A-Za-z0-9+/]{4,}={0,2}"`)

// decodeAnything returns a file's bytes, followed by all that its format hides of them.
func decodeAnything(name string, data []byte) (string, error) {
	var inside string
	var err error
	switch {
	case strings.HasSuffix(name, ".parquet"):
		inside, err = parquetTexts(data)
	case strings.HasSuffix(name, ".avro"):
		inside, err = avroTexts(data)
	case strings.HasSuffix(name, ".sst"):
		inside, err = sortedTableTexts(data)
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		inside, err = unpackedTexts(data)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	all := string(data) + inside
	for _, quoted := range base64Text.FindAllString(all, -1) {
		decoded, _ := base64.StdEncoding.DecodeString(strings.Trim(quoted, `"`))
		all += string(decoded)
	}
	return all, nil
}

// parquetTexts returns every page without its compression. Text is stored as it is, in those or in the footer.
func parquetTexts(data []byte) (string, error) {
	reader, err := parquetfile.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	defer reader.Close()
	var texts strings.Builder
	for group := range reader.NumRowGroups() {
		for column := range reader.RowGroup(group).NumColumns() {
			pages, err := reader.RowGroup(group).GetColumnPageReader(column)
			if err != nil {
				return "", err
			}
			for pages.Next() {
				texts.Write(pages.Page().Data())
			}
			if err := pages.Err(); err != nil {
				return "", err
			}
		}
	}
	return texts.String(), nil
}

func avroTexts(data []byte) (string, error) {
	reader, err := goavro.NewOCFReader(bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	var texts strings.Builder
	for reader.Scan() {
		record, err := reader.Read()
		if err != nil {
			return "", err
		}
		// The verb prints bytes, such as a bound, as text.
		fmt.Fprintf(&texts, "%s", record)
	}
	return texts.String(), reader.Err()
}

// sortedTableTexts returns every key and value in a file of the index, also those that later files hide.
func sortedTableTexts(data []byte) (string, error) {
	reader, err := sstable.NewMemReader(data, sstable.ReaderOptions{KeySchemas: defaultKeySchemas()})
	if err != nil {
		return "", err
	}
	defer reader.Close()
	entries, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return "", err
	}
	var texts strings.Builder
	for entry := entries.First(); entry != nil; entry = entries.Next() {
		value, _, err := entry.Value(nil)
		if err != nil {
			return "", err
		}
		texts.Write(entry.K.UserKey)
		texts.Write(value)
	}
	return texts.String(), entries.Close()
}

func defaultKeySchemas() sstable.KeySchemas {
	options := new(pebble.Options)
	options.EnsureDefaults()
	return options.KeySchemas
}

func unpackedTexts(data []byte) (string, error) {
	reader, err := zstd.NewReader(nil)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	unpacked, err := reader.DecodeAll(data, nil)
	return string(unpacked), err
}
