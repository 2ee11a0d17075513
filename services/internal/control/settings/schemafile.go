package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/format/avro"
	"github.com/lakemill/lakemill/services/internal/ingest/format/protobuf"
)

// ReadSchemas replaces the path in each entry that names a schema with the schema itself. A relative path starts from the
// folder. It is only for entries that the user of this process wrote, and never for those from the bus.
func ReadSchemas(written []Entry, folder string) error {
	var problems []error
	for i, entry := range written {
		identified, _, _, err := Identify(entry)
		path := localPath(strings.TrimSpace(entry.Value))
		// Normalize reports a wrong key.
		if err != nil || identified.Key != keySchema || path == "" {
			continue
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(folder, path)
		}
		written[i].Value, err = readSchema(path)
		if err != nil {
			problems = append(problems, Invalid("%s: %s: %v", entry.Source, keySchema, err))
		}
	}
	return errors.Join(problems...)
}

// readSchema returns the stored form of a file, whose name says what it holds.
func readSchema(path string) (string, error) {
	files := &schemaFiles{main: path, room: mostSchemaBytes}
	compile := files.descriptorSet
	switch {
	case strings.EqualFold(filepath.Ext(path), ".proto"):
		compile = files.proto
	case isAvroFile(path):
		compile = files.avro
	}
	compiled, err := compile()
	if err != nil {
		return "", err
	}
	return packSchema(filepath.Base(path), compiled)
}

// schemaFiles reads the files of one schema.
type schemaFiles struct {
	main string
	// room is how many more bytes they may have.
	room int
}

func (f *schemaFiles) avro() ([]byte, error) {
	text, err := f.readText(f.main)
	if err != nil {
		return nil, err
	}
	return avro.Compile(f.main, text)
}

func (f *schemaFiles) descriptorSet() ([]byte, error) {
	data, err := f.read(f.main)
	if err != nil {
		return nil, err
	}
	compiled, err := protobuf.Complete(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.main, err)
	}
	return compiled, nil
}

func (f *schemaFiles) proto() ([]byte, error) {
	mainName := filepath.Base(f.main)
	return protobuf.Compile(mainName, func(name string) (protobuf.Source, error) {
		path := f.main
		if name != mainName {
			path = f.findImport(name)
		}
		if path == "" {
			return protobuf.Source{}, fmt.Errorf("cannot import %s from the folder of %s, or from one above it: %w", name, mainName, fs.ErrNotExist)
		}
		text, err := f.readText(path)
		return protobuf.Source{Place: path, Text: text}, err
	})
}

// findImport looks beside the main file and then in each folder above, since imports start from the root of a tree of
// files. It returns "" if there is no such file.
func (f *schemaFiles) findImport(name string) string {
	for folder := filepath.Dir(f.main); ; folder = filepath.Join(folder, "..") {
		if path := filepath.Join(folder, name); exists(path) {
			return path
		}
		absolute, err := filepath.Abs(folder)
		if err != nil || absolute == filepath.Dir(absolute) {
			return ""
		}
	}
}

func (f *schemaFiles) readText(path string) (string, error) {
	data, err := f.read(path)
	if err != nil {
		return "", err
	}
	text, err := decodeText(data)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, err)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

func (f *schemaFiles) read(path string) ([]byte, error) {
	data, err := readAtMost(path, f.room+1)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	f.room -= len(data)
	if f.room < 0 {
		return nil, errLargeSchema
	}
	return data, nil
}

func readAtMost(path string, bytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, int64(bytes)))
}
