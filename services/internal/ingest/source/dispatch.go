package source

// maxCachedSubjects bounds the memory of bySubject on a stream that has a subject for each device or user.
const maxCachedSubjects = 100_000

// stage holds a message for the subscriptions that take it. The server may also give messages that none takes.
func (c *consumer) stage(m Message) {
	c.noteHole(m.Sequence - 1)
	c.received = m.Sequence
	subs := c.match(m.Subject)
	size := len(m.Data) + len(m.Reply)
	if len(subs) == 0 {
		c.filters.wastedBytes += size
	}
	for _, sub := range subs {
		if m.Sequence <= sub.cursor {
			continue
		}
		if len(sub.staged) == 0 {
			c.withStaged = append(c.withStaged, sub)
		}
		m.LastHole = c.lastHoleOf(sub)
		sub.staged = append(sub.staged, m)
		c.filters.taken++
		c.filters.usefulBytes += size
	}
}

// noteHole records that the server has come up to a sequence, and gave no message since the last one received.
func (c *consumer) noteHole(through uint64) {
	if through <= c.received {
		return
	}
	c.lastHole = through
	if c.onUsersStream() {
		c.gaps.holes = append(c.gaps.holes, hole{first: c.received + 1, last: through})
	}
}

// match returns the subscriptions that take a subject. On a user's stream there can be several.
func (c *consumer) match(subject string) []*Subscription {
	subs, known := c.bySubject[subject]
	if known {
		return subs
	}
	if len(c.bySubject) > maxCachedSubjects {
		clear(c.bySubject)
	}
	for _, sub := range c.subs {
		if sub.start.Matches(subject) {
			subs = append(subs, sub)
		}
	}
	c.bySubject[subject] = subs
	return subs
}

// deliver hands the staged messages to their subscriptions. last is the last message that was received.
// If the stream cannot be checked for gaps, the messages are dropped, and the next consumer reads them again.
func (c *consumer) deliver(last Message) error {
	gaps, err := c.findGaps()
	if err != nil {
		c.dropStaged()
		return err
	}
	for _, sub := range c.withStaged {
		sub.enqueueStaged()
	}
	c.withStaged = c.withStaged[:0]
	c.delivered = last.Point()
	return c.reportScan(gaps, c.delivered)
}

func (c *consumer) dropStaged() {
	for _, sub := range c.withStaged {
		sub.staged = nil
	}
	c.withStaged = c.withStaged[:0]
}
