package json

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

// timeForm is the text before and after the clock in a column's last time, with its quotes. The next time
// is likely to be on the same day and in the same zone.
type timeForm struct {
	day, zone literal
	midnight  int64
}

const dayLength = len(`"2006-01-02T`)

// learn takes the form of a time that was parsed in full.
func (f *timeForm) learn(quoted []byte, micros int64) {
	clock, zone := scalar.ParseClock(quoted[dayLength:])
	if clock < 0 {
		return // it has no seconds
	}
	if midnight := micros - clock; scalar.InCalendar(midnight) && scalar.InCalendar(midnight+scalar.MicrosPerDay) {
		f.day.set(quoted[:dayLength])
		f.zone.set(zone)
		f.midnight = midnight
	}
}

// scan reads a time of the form at text[start]. It returns the row's word and the offset after the text, or giveUp.
func (f *timeForm) scan(text *window, start uint8) (word uint64, end int) {
	at := int(start)
	if !f.day.headAt(text, start) {
		return 0, giveUp
	}
	at += dayLength

	// HH:MM:SS is read as one word.
	const colons, atColons = ':'<<16 | ':'<<40, 0xff<<16 | 0xff<<40
	w := binary.LittleEndian.Uint64(text[at : at+8])
	if w&atColons != colons || scalar.NonDigits(w^colons^scalar.Zeros&atColons) != 0 {
		return 0, giveUp
	}
	w &= 0x0f0f0f0f0f0f0f0f &^ atColons
	w = w*10 + w>>8
	hour := w & 0xff
	minute := w >> 24 & 0xff
	second := w >> 48 & 0xff
	if hour > 23 || minute > 59 || second > 59 {
		return 0, giveUp
	}
	word = uint64(f.midnight) + ((hour*60+minute)*60+second)*scalar.MicrosPerSecond
	at += 8

	if text[at] == '.' {
		w = binary.LittleEndian.Uint64(text[at+1 : at+9])
		count := bits.TrailingZeros64(scalar.NonDigits(w)) >> 3
		if count == 0 {
			return 0, giveUp
		}
		word += scalar.EightDigits((w ^ scalar.Zeros) &^ (math.MaxUint64 << (8 * count)) << 16)
		at += 1 + count
		if text[at]-'0' <= 9 {
			at++ // nanoseconds
		}
	}
	if !f.zone.headAt(text, uint8(at)) {
		return 0, giveUp
	}
	return word, at + len(f.zone.text)
}
