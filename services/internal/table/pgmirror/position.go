package pgmirror

import (
	"cmp"
	"fmt"
)

// LSN is a place in PostgreSQL's write-ahead log. Its text is PostgreSQL's own, as in 0/16B3748.
type LSN uint64

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint32(l>>32), uint32(l)) }

// MarshalText implements encoding.TextMarshaler.
func (l LSN) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *LSN) UnmarshalText(text []byte) error {
	var high, low uint32
	if _, err := fmt.Sscanf(string(text), "%X/%X", &high, &low); err != nil {
		return fmt.Errorf("%.40q is no LSN", text)
	}
	*l = LSN(high)<<32 | LSN(low)
	return nil
}

// Position is a point in the changes of one table. Before it lie all transactions that commit below LSN, and the first
// Changes changes that the one which commits at LSN makes to the table. PostgreSQL decodes a transaction in the same way
// each time, so every replica of postgres-source gives a change the same position.
type Position struct {
	LSN     LSN    `json:"lsn"`
	Changes uint64 `json:"changes,omitempty"`
}

// Compare is negative if p comes before other, and positive if it comes after.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.LSN, other.LSN), cmp.Compare(p.Changes, other.Changes))
}

// Before reports whether p comes before other.
func (p Position) Before(other Position) bool { return p.Compare(other) < 0 }

func (p Position) String() string { return fmt.Sprintf("%s+%d", p.LSN, p.Changes) }
