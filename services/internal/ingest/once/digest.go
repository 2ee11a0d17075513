package once

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
)

// Digest is a hash of a file's events so far. It goes by the events and not by the bytes, so a file keeps it when it is
// compressed. The zero value is of no events.
type Digest struct {
	// Events counts those that were added.
	Events int64
	hash   hash.Hash
}

// Add takes the file's next event.
func (d *Digest) Add(event []byte) {
	if d.hash == nil {
		d.hash = sha256.New()
	}
	var length [8]byte
	binary.BigEndian.PutUint64(length[:], uint64(len(event)))
	d.hash.Write(length[:])
	d.hash.Write(event)
	d.Events++
}

// String is "" before the first event.
func (d *Digest) String() string {
	if d.hash == nil {
		return ""
	}
	return short(d.hash.Sum(nil))
}

// HashName makes a Piece's Name of a path or a URL.
func HashName(path string) string {
	sum := sha256.Sum256([]byte(path))
	return short(sum[:])
}

func short(sum []byte) string { return base64.RawURLEncoding.EncodeToString(sum[:12]) }
