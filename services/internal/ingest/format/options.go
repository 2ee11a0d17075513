package format

// Options are what a table's settings tell its format.
type Options struct{}

// Opener prepares a format for one table, and returns the function that makes that table's readers.
type Opener func(Options) (newReader func() Reader, err error)
