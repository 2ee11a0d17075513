package tape

// CopyPlain is copyPlain with SSE2, which every amd64 processor has.
//
//go:noescape
func CopyPlain(dst, src *[112]byte) int
