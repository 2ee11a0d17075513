package tape

import (
	"bytes"
	"testing"
)

func TestCopyPlainStopsAtTheSameByteEverywhere(t *testing.T) {
	for c := range 256 {
		for at := range 112 {
			src := [112]byte(bytes.Repeat([]byte(" !#[]~\x7f"), 16))
			want := len(src)
			if src[at] = byte(c); c < ' ' || c == '"' || c == '\\' || c >= 0x80 {
				want = at
			}
			for name, copier := range map[string]func(dst, src *[112]byte) int{"portable": copyPlain, "this machine's": CopyPlain} {
				var dst [112]byte
				if got := copier(&dst, &src); got != want || !bytes.Equal(dst[:got], src[:got]) {
					t.Fatalf("the %s way gives %d for byte %#x at %d", name, got, c, at)
				}
			}
		}
	}
}
