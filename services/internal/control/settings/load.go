package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// File is what Load found.
type File struct {
	// Entries are normalized.
	Entries  []Entry
	Warnings []string
}

// Load reads a .properties file with its includes and Hudi's files per table, and checks each entry.
func Load(path string) (File, error) {
	var file File
	written, err := readFile(path, "", nil)
	if err != nil {
		return file, err
	}
	var tables Entry
	tableFiles := map[string]Entry{}
	written = slices.DeleteFunc(written, func(entry Entry) bool {
		if modernKey(entry.Key) == keyTables {
			tables = entry
		}
		name, ok := tableFileKey(entry.Key)
		if ok {
			tableFiles[name] = entry
		}
		return ok
	})
	for _, name := range splitList(tables.Value) {
		table, err := hudiTable(name)
		if err != nil {
			return file, Invalid("%s: %v", tables.Source, err)
		}
		if !strings.Contains(name, ".") {
			name = table.Namespace() + "." + name
		}
		own, named := filepath.Join(filepath.Dir(path), strings.Replace(name, ".", "_", 1)+"_config.properties"), tableFiles[string(table)]
		delete(tableFiles, string(table))
		if named.Value != "" {
			if own = localPath(named.Value); !filepath.IsAbs(own) && !exists(own) {
				own = filepath.Join(filepath.Dir(path), own)
			}
		} else if !exists(own) {
			file.Warnings = append(file.Warnings, fmt.Sprintf("%s: there is no %s, so %s takes only the common keys", tables.Source, own, table))
			continue
		}
		entries, err := readFile(own, named.Source, nil)
		if err != nil {
			return file, err
		}
		for _, entry := range entries {
			// A table's file often includes the main one, whose list of tables is already in hand.
			if _, isFileKey := tableFileKey(entry.Key); !isFileKey && modernKey(entry.Key) != keyTables {
				entry.Table = table
				written = append(written, entry)
			}
		}
	}
	for _, unused := range tableFiles {
		written = append(written, unused)
	}
	entries, ignored, err := Normalize(written)
	if file.Entries = entries; len(ignored) > 0 {
		file.Warnings = append(file.Warnings, IgnoredWarning(ignored))
	}
	return file, err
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
func readFile(path, namedAt string, open []fs.FileInfo) ([]Entry, error) {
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
	written, err := parseProperties(path, data)
	if err != nil {
		return nil, err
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
		included, err := readFile(target, entry.Source, append(open, info))
		if err != nil {
			return nil, err
		}
		entries = append(entries, included...)
	}
	return entries, nil
}

// decodeText reads UTF-8 or, by its byte-order mark, UTF-16. Other text is taken as Windows-1252,
// which covers the ISO 8859-1 of older Java.
func decodeText(data []byte) (string, error) {
	fallback := transform.Transformer(transform.Nop)
	if !utf8.Valid(data) {
		fallback = charmap.Windows1252.NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(fallback), data)
	if err == nil && slices.Contains(text, 0) {
		err = errors.New("it is not text; save it as UTF-8")
	}
	return string(text), err
}

// parseProperties cuts the text into logical lines itself, since the library that reads each of them
// keeps neither line numbers nor repeated keys.
func parseProperties(path string, data []byte) ([]Entry, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, Invalid("cannot read %s: %v", path, err)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	var entries []Entry
	for i := 0; i < len(lines); i++ {
		source, line := fmt.Sprintf("%s:%d", path, i+1), strings.TrimSpace(lines[i])
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 {
			if line, i = line[:len(line)-1], i+1; i < len(lines) {
				line += strings.TrimSpace(lines[i])
			}
		}
		parsed, err := loader.LoadBytes([]byte(joinSurrogates(line) + "\n"))
		if err != nil {
			// The library's message can quote the line, which may hold a secret.
			return nil, Invalid(`%s: cannot read this line; it needs a key, and \u needs four hexadecimal digits`, source)
		}
		for _, key := range parsed.Keys() {
			entries = append(entries, Entry{Key: key, Value: strings.TrimSpace(parsed.GetString(key, "")), Source: source})
		}
	}
	return entries, nil
}

var escapes = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

// joinSurrogates spells out the characters that Java escapes as two halves.
func joinSurrogates(line string) string {
	return escapes.ReplaceAllStringFunc(line, func(pair string) string {
		var high, low rune
		if _, err := fmt.Sscanf(pair, `\u%4x\u%4x`, &high, &low); err != nil {
			return pair
		}
		return string(utf16.DecodeRune(high, low))
	})
}
