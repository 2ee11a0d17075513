package segment

import (
	"math/rand/v2"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

var (
	narrow = pgmirror.Shape{Columns: []pgmirror.Column{{Number: 1, Name: "id", Type: "long"}}, Key: []int{1}}
	wide   = pgmirror.Shape{Columns: append([]pgmirror.Column{narrow.Columns[0]}, pgmirror.Column{Number: 3, Name: "v", Type: "string"})}
)

func at(lsn pgmirror.LSN, changes uint64) pgmirror.Position {
	return pgmirror.Position{LSN: lsn, Changes: changes}
}

func TestASegmentIsTakenOnlyIfItContinuesTheTable(t *testing.T) {
	following := pgmirror.State{Load: 5, Position: at(100, 2), Shape: narrow}
	staged := following
	staged.Staged = &pgmirror.Staged{Load: 6, Segments: 2}
	changes := func(from, to pgmirror.Position) Head {
		return Head{Kind: Changes, Load: 5, Shape: narrow, From: from, To: to}
	}
	alter := func(from, to pgmirror.Position) Head {
		return Head{Kind: Alter, Load: 5, Before: narrow, Shape: wide, From: from, To: to}
	}
	for name, c := range map[string]struct {
		state         pgmirror.State
		head          Head
		takes, landed bool
	}{
		"the next changes":            {following, changes(at(100, 2), at(120, 1)), true, false},
		"changes that overlap":        {following, changes(at(90, 1), at(100, 3)), true, false},
		"a repeat":                    {following, changes(at(90, 1), at(100, 2)), false, true},
		"changes after a hole":        {following, changes(at(100, 3), at(120, 1)), false, false},
		"changes of another shape":    {following, Head{Kind: Changes, Load: 5, Shape: wide, To: at(120, 1)}, false, false},
		"changes of an older copy":    {following, Head{Kind: Changes, Load: 4, Shape: narrow, To: at(120, 1)}, false, true},
		"changes before their copy":   {following, Head{Kind: Changes, Load: 6, Shape: narrow, To: at(120, 1)}, false, false},
		"changes during a copy":       {staged, changes(at(100, 2), at(120, 1)), false, false},
		"an alter between changes":    {following, alter(at(100, 2), at(100, 2)), true, false},
		"an alter that is past":       {following, alter(at(90, 1), at(100, 1)), false, true},
		"an alter of another shape":   {following, Head{Kind: Alter, Load: 5, Before: wide, To: at(120, 0)}, false, false},
		"a first copy":                {pgmirror.State{}, Head{Kind: Copy, Load: 1}, true, false},
		"a copy again":                {following, Head{Kind: Copy, Load: 5}, false, true},
		"the next part of a copy":     {staged, Head{Kind: Copy, Load: 6, Index: 2}, true, false},
		"a part of a copy again":      {staged, Head{Kind: Copy, Load: 6, Index: 1}, false, true},
		"a part of a copy too soon":   {staged, Head{Kind: Copy, Load: 6, Index: 3}, false, false},
		"a copy that replaces a copy": {staged, Head{Kind: Copy, Load: 7}, true, false},
	} {
		require.Equal(t, c.takes, c.head.Continues(c.state), name)
		require.Equal(t, c.landed, c.head.HasLanded(c.state), name)
		if c.takes {
			after := c.head.After(c.state)
			require.True(t, c.head.HasLanded(after), name)
			require.False(t, c.head.Continues(after), name)
		}
	}
}

func TestPartsAreJoinedOnlyIfNoneIsMissing(t *testing.T) {
	lines := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(lines)
	sent := &Segment{Head: Head{Kind: Changes, Load: 1, Shape: narrow, To: at(1<<40, 7)}, Lines: lines}
	parts, err := sent.Messages("shop.orders", 1200)
	require.NoError(t, err)
	require.Len(t, parts, 3)

	join := func(order ...int) (joined []*Segment) {
		var joiner Joiner
		for _, i := range order {
			s, err := joiner.Add(parts[i].Header, parts[i].Data)
			require.NoError(t, err)
			if s != nil {
				joined = append(joined, s)
			}
		}
		return joined
	}
	require.Equal(t, []*Segment{sent}, join(0, 1, 2))
	require.Equal(t, []*Segment{sent}, join(0, 1, 1, 2, 2))
	require.Empty(t, join(0, 2))
	require.Empty(t, join(1, 2))
}

func TestAMessageThatIsNoSegmentIsMalformed(t *testing.T) {
	for header, body := range map[string]string{"x": "", "x 2 1": "", "x 1 1": "no block", "y 1 1": "\xff\xff\xff\xff\x07"} {
		_, err := new(Joiner).Add(nats.Header{Header: {header}}, []byte(body))
		require.ErrorIs(t, err, ErrMalformed, header)
	}
}

func TestAValueHoldsNoTabOrLineEnd(t *testing.T) {
	require.Equal(t, `a\tb\\U\r\n`, string(AppendValue(nil, []byte("a\tb\\U\r\n"))))
}
