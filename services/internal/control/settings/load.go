package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// File is what Load found.
type File struct {
	// Entries are normalized.
	Entries  []Entry
	Warnings []string
}

// Load reads a .properties file with its includes, its schemas and Hudi's files per table, and checks each entry.
func Load(path string) (File, error) {
	var r reader
	written, err := r.readFile(path, "", nil)
	if err != nil {
		return File{}, err
	}
	written, err = r.addTableFiles(path, written)
	if err != nil {
		return File{}, err
	}
	entries, ignored, err := Normalize(written)
	if len(ignored) > 0 {
		r.warn(IgnoredWarning(ignored))
	}
	return File{Entries: entries, Warnings: r.warnings}, err
}

// reader reads the files of one Load.
type reader struct{ warnings []string }

// warn gives each warning once, though a file may be included many times.
func (r *reader) warn(warning string) {
	if !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// addTableFiles adds the entries of the file of each table that the main file lists, as Hudi's multi-table streamer does.
func (r *reader) addTableFiles(mainPath string, main []Entry) (written []Entry, err error) {
	var listed Entry
	// fileKeys has, by table, the entry that names the table's file.
	fileKeys := map[string]Entry{}
	for _, entry := range main {
		if modernKey(entry.Key) == keyTables {
			listed = entry
		}
		if table, ok := tableFileKey(entry.Key); ok {
			fileKeys[table] = entry
		} else {
			written = append(written, entry)
		}
	}

	for _, name := range splitList(listed.Value) {
		table, err := hudiTable(name)
		if err != nil {
			return nil, Invalid("%s: %v", listed.Source, err)
		}
		fileKey := fileKeys[string(table)]
		delete(fileKeys, string(table))
		path := tableFilePath(filepath.Dir(mainPath), name, fileKey.Value)
		if fileKey.Value == "" && !exists(path) {
			r.warn(fmt.Sprintf("%s: there is no %s, so %s takes only the common keys", listed.Source, path, table))
			continue
		}
		entries, err := r.readFile(path, fileKey.Source, nil)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			// A table's file often includes the main one, whose list of tables is already in hand.
			_, isFileKey := tableFileKey(entry.Key)
			if !isFileKey && modernKey(entry.Key) != keyTables {
				entry.Table = table
				written = append(written, entry)
			}
		}
	}

	// A file key for a table that is not listed stays, so that the user is told that it has no effect.
	for _, unused := range fileKeys {
		written = append(written, unused)
	}
	return written, nil
}

// tableFilePath finds a table's file: the given one, here or beside the main file, or else the one of Hudi's default name.
func tableFilePath(mainFolder, tableName, given string) string {
	if given == "" {
		if !strings.Contains(tableName, ".") {
			tableName = events.DefaultNamespace + "." + tableName
		}
		return filepath.Join(mainFolder, strings.Replace(tableName, ".", "_", 1)+"_config.properties")
	}
	path := localPath(given)
	if filepath.IsAbs(path) || exists(path) {
		return path
	}
	return filepath.Join(mainFolder, path)
}

// tableFileKey gives the table whose file a key names.
func tableFileKey(key string) (string, bool) {
	name, ok := match("hoodie.streamer.ingestion.<table>.configFile", modernKey(key))
	table, err := hudiTable(name)
	return string(table), ok && err == nil
}

func localPath(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, "file://"), "file:")
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readFile returns a file's entries with its includes in their place. namedAt is the line that
// named the file, and open the files that are being read around it.
func (r *reader) readFile(path, namedAt string, open []fs.FileInfo) ([]Entry, error) {
	if namedAt != "" {
		namedAt += ": "
	}
	info, err := os.Stat(path)
	var data []byte
	if err == nil {
		data, err = os.ReadFile(path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, Invalid("%scannot read %s: %v", namedAt, path, err)
	}
	if slices.ContainsFunc(open, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return nil, Invalid("%sincluding %s here makes a cycle; remove one of the includes", namedAt, path)
	}
	written, warnings, err := parseProperties(path, data)
	if err != nil {
		return nil, err
	}
	if err := ReadSchemas(written, filepath.Dir(path)); err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		r.warn(warning)
	}
	var entries []Entry
	for _, entry := range written {
		if entry.Key != "include" {
			entries = append(entries, entry)
			continue
		}
		target := localPath(entry.Value)
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		included, err := r.readFile(target, entry.Source, append(open, info))
		if err != nil {
			return nil, err
		}
		entries = append(entries, included...)
	}
	return entries, nil
}
