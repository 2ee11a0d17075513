//go:build !amd64

package tape

// CopyPlain is copyPlain.
func CopyPlain(dst, src *[112]byte) int { return copyPlain(dst, src) }
