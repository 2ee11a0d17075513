package session

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// parkingPatience is how long all tables wait for one whose window is full and that takes nothing.
const parkingPatience = 30 * time.Second

// ship sends the segments that are cut.
func (s *Session) ship(ctx context.Context) error {
	s.limitUncut()
	outgoing := s.reader.outgoing
	if len(outgoing) == 0 {
		return nil
	}
	if err := s.sender.Send(ctx, outgoing...); err != nil {
		return err
	}
	s.reader.outgoing = nil
	for _, sent := range outgoing {
		s.reader.awaitsRoom = s.reader.awaitsRoom || sent.Track.Status().IsFull
	}
	return nil
}

// limitUncut cuts the open transaction of the table that has most of it, if all together have too much.
func (s *Session) limitUncut() {
	uncut := func(m *mirror) int {
		if m.feed == nil {
			return 0
		}
		return m.feed.Bytes()
	}
	total := 0
	for _, m := range s.reader.touched {
		total += uncut(m)
	}
	if total > mostUncutBytes {
		slices.MaxFunc(s.reader.touched, func(a, b *mirror) int { return cmp.Compare(uncut(a), uncut(b)) }).feed.CutAll()
	}
}

// reviewDelivery starts a mirror again from its state if a segment is lost. It parks one that takes nothing, so that
// the others go on, and reads the log again for it once it does.
func (s *Session) reviewDelivery(ctx context.Context) error {
	needsRestart := false
	s.reader.awaitsRoom = false
	for _, m := range s.mirrors {
		status := m.track.Status()
		switch {
		case status.IsLost:
			s.recover(m)
			needsRestart = needsRestart || m.feed != nil
		case m.feed == nil:
		case status.Landed.LastLoad() > m.feed.Sent().Load:
			s.reload(m, "another source has loaded its mirror")
			s.needsLook = true
		case m.parkedAt != 0 && !status.IsFull:
			m.parkedAt = 0
			needsRestart = true
		case m.parkedAt != 0 || !status.IsFull:
		case time.Since(status.Moved) > parkingPatience:
			m.parkedAt = s.reader.reached
		default:
			s.reader.awaitsRoom = true
		}
	}
	if !needsRestart {
		return nil
	}
	return withTimeout(ctx, s.restartStream)
}

func (s *Session) recover(m *mirror) {
	m.track.Reset()
	m.settings = settingValues{}
	s.needsLook = true
	if m.feed == nil && m.load == nil {
		return
	}
	s.Log.Warn("what was sent to a table has not landed, and is sent again", "table", m.name)
	m.reason = "its mirror was dropped, or a part of its load did not land"
	if m.load != nil {
		s.abandon(m)
		return
	}
	s.stopFollowing(m)
	s.adopt(m)
}
