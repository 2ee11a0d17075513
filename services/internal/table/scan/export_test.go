package scan

func (d *Deletes) LimitKeys(limit int) { d.keys.limit = limit }
