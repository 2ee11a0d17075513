package task

// Optimize compacts a table now. It is no WriterTask: the service that maintains the table runs it, beside the pipeline.
type Optimize struct {
	// Full rewrites every file, and not only those that need it.
	Full bool `json:"full,omitempty"`
	// DryRun only reports the plan.
	DryRun bool `json:"dryRun,omitempty"`
}

// Kind implements Task.
func (Optimize) Kind() string { return "optimize" }

// Optimize returns the arguments of the task if it is an Optimize, and otherwise zero ones.
func (p *Progress) Optimize() Optimize {
	if p == nil {
		return Optimize{}
	}
	arguments, _ := p.Task.(Optimize)
	return arguments
}
