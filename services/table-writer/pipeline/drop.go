package pipeline

// RemoveIndex deletes the table's key index from this replica's disk. A later commit builds it again.
func (p *Pipeline) RemoveIndex() error {
	if !p.shared.Indexes.MayHoldAny() {
		return nil
	}
	p.table.Committer.Rewriting.Lock()
	defer p.table.Committer.Rewriting.Unlock()
	return p.shared.Indexes.Index(string(p.table.Name)).Remove()
}
