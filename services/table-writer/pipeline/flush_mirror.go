package pipeline

// A flush of a mirror also waits for a comparison with the bucket that began after the flush arrived. Each flush takes a
// ticket when it arrives, so that it waits for no comparison that only a later flush needs.

// Ticket numbers a flush among those of one Progress. The sequences of a flush carry it from one request to the next,
// with Name in the place of a stream's.
type Ticket struct {
	Name   string
	Number uint64
}

// comparedAt says when a mirror was compared with its bucket: after so many tickets were given out, and at which message.
type comparedAt struct {
	tickets  uint64
	position uint64
}

// TicketOf returns the ticket among the sequences of a flush. It gives out a new one if they have none from this Progress.
func (p *Progress) TicketOf(asked map[string]uint64) Ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	if number := asked[p.ticketName]; number != 0 && number <= p.tickets {
		return Ticket{Name: p.ticketName, Number: number}
	}
	p.tickets++
	return Ticket{Name: p.ticketName, Number: p.tickets}
}

// CheckComparison reports whether a mirror was compared after a ticket was given out, and once it had the bucket's
// messages through a sequence. If not, it asks the source stage for a comparison.
func (p *Progress) CheckComparison(ticket Ticket, through uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.lastComparison
	if last != nil && last.tickets >= ticket.Number && last.position >= through {
		return true
	}
	p.comparisonRequested.Raise()
	return false
}

func (p *Progress) ticketsSoFar() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tickets
}

// compared records a comparison that began after so many tickets, and whose repairs are committed.
func (p *Progress) compared(tickets, position uint64) {
	p.update(func() { p.lastComparison = &comparedAt{tickets, position} })
}
