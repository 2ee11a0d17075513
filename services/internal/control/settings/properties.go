package settings

import (
	"errors"
	"fmt"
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
func parseProperties(path string, data []byte) (entries []Entry, warnings []string, err error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, nil, Invalid("cannot read %s: %v", path, err)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	for i := 0; i < len(lines); i++ {
		source := fmt.Sprintf("%s:%d", path, i+1)
		line := strings.TrimSpace(lines[i])
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for isContinued(line) {
			line = strings.TrimSuffix(line, `\`)
			i++
			if i == len(lines) {
				break
			}
			next := strings.TrimSpace(lines[i])
			if looksLikeKey(next) {
				warnings = append(warnings, fmt.Sprintf(`%s:%d: this line ends in \, so line %d goes on with its value and sets no key; `+
					`for a value that ends in a backslash, write \\`, path, i, i+1))
			}
			line += next
		}
		parsed, err := loader.LoadBytes([]byte(joinSurrogates(line) + "\n"))
		if err != nil {
			// The library's message can quote the line, which may hold a secret.
			return nil, nil, Invalid(`%s: cannot read this line; it needs a key, and \u needs four hexadecimal digits`, source)
		}
		for _, key := range parsed.Keys() {
			entries = append(entries, Entry{Key: key, Value: strings.TrimSpace(parsed.GetString(key, "")), Source: source})
		}
	}
	return entries, warnings, nil
}

// firstWord splits a line into what would be its key, and the equals sign that may follow.
var firstWord = regexp.MustCompile(`^([^\s=:]*)\s*(=?)`)

// looksLikeKey reports whether a line that goes on with a value was probably meant to set a key. In a file from Hudi it
// was, since Hudi's own reader has no escapes and no continued lines.
func looksLikeKey(line string) bool {
	parts := firstWord.FindStringSubmatch(line)
	word := parts[1]
	if parts[2] == "=" {
		return word == "include" || strings.Contains(word, ".")
	}
	_, key, _, _ := Identify(Entry{Key: word})
	return key != nil
}

// isContinued reports whether a line ends in a backslash that is not itself escaped.
func isContinued(line string) bool {
	backslashes := len(line) - len(strings.TrimRight(line, `\`))
	return backslashes%2 == 1
}

// escapes matches an escaped surrogate pair, or an escaped backslash, so that the text after one is not taken for a pair.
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
