#include "textflag.h"

// func CopyPlain(dst, src *[112]byte) int
TEXT ·CopyPlain(SB), NOSPLIT, $0-24
	MOVQ  dst+0(FP), DI
	MOVQ  src+8(FP), SI
	MOVOU marks<>+0(SB), X4
	MOVOU marks<>+16(SB), X5
	MOVOU marks<>+32(SB), X6
	XORL  AX, AX

next:
	MOVOU    (SI)(AX*1), X0
	MOVOU    X0, (DI)(AX*1)
	MOVO     X0, X1
	MOVO     X6, X2
	PCMPGTB  X0, X2 // as signed bytes, those outside ASCII are below the space too
	PCMPEQB  X4, X0
	PCMPEQB  X5, X1
	POR      X1, X0
	POR      X2, X0
	PMOVMSKB X0, BX
	TESTL    BX, BX
	JNZ      found
	ADDL     $16, AX
	CMPL     AX, $112
	JB       next
	MOVQ     AX, ret+16(FP)
	RET

found:
	BSFL BX, BX
	ADDL BX, AX
	MOVQ AX, ret+16(FP)
	RET

// Sixteen quotes, backslashes and spaces.
DATA marks<>+0(SB)/8, $0x2222222222222222
DATA marks<>+8(SB)/8, $0x2222222222222222
DATA marks<>+16(SB)/8, $0x5c5c5c5c5c5c5c5c
DATA marks<>+24(SB)/8, $0x5c5c5c5c5c5c5c5c
DATA marks<>+32(SB)/8, $0x2020202020202020
DATA marks<>+40(SB)/8, $0x2020202020202020
GLOBL marks<>(SB), RODATA|NOPTR, $48
