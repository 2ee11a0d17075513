package send

import (
	"context"
	"errors"

	"github.com/lakemill/lakemill/services/internal/ingest/once"
)

// position is how far a ledger has a file.
type position struct {
	// fileEnd has the key "" for a file with no events, and no events for one that is new to the ledger.
	fileEnd
	// whole is set if the file has no further event.
	whole bool
}

var errDecided = errors.New("the rest of the file does not matter")

// matcher compares a file's events with the ledger's files that begin alike.
type matcher struct {
	ledger once.Ledger
	digest once.Digest
	// ends has, by their number of events, the ends of those files' runs. furthest is the greatest such number.
	ends     map[int64][]fileEnd
	furthest int64

	// continued is the longest file of the ledger that this one begins with, or else a free key.
	continued fileEnd
	// lastMatch is the last end of any run that this file has agreed with.
	lastMatch fileEnd
}

// findInLedger reads as much of a file as it takes to tell where it goes on.
func findInLedger(ctx context.Context, in *files, file source, ledger once.Ledger) (position, error) {
	m := matcher{ledger: ledger, ends: map[int64][]fileEnd{}}
	err := in.silent().readFile(ctx, file, func(event fileEvent) error { return m.add(event.JSON) })
	switch {
	case errors.Is(err, errDecided):
		return position{fileEnd: m.continued}, nil
	case err != nil:
		return position{}, err
	case m.lastMatch.events == m.digest.Events:
		// An earlier copy of a file that has grown since ends where one of its runs did.
		return position{fileEnd: m.lastMatch, whole: true}, nil
	}
	return position{fileEnd: m.continued}, nil
}

func (m *matcher) add(event []byte) error {
	m.digest.Add(event)
	if m.digest.Events == 1 {
		m.findAlike(m.digest.String())
	}
	if m.digest.Events > m.furthest {
		return errDecided
	}
	for _, end := range m.ends[m.digest.Events] {
		if end.digest != m.digest.String() {
			continue
		}
		m.lastMatch = end
		if end.events == m.ledger.Last(end.key).End {
			m.continued = end
		}
	}
	return nil
}

func (m *matcher) findAlike(firstDigest string) {
	for number := 0; ; number++ {
		key := once.Key(firstDigest, number)
		known, taken := m.ledger[key]
		if !taken {
			m.continued = fileEnd{key: key}
			return
		}
		for _, run := range known.Runs {
			m.ends[run.End] = append(m.ends[run.End], fileEnd{key: key, events: run.End, digest: run.Digest})
			m.furthest = max(m.furthest, run.End)
		}
	}
}
