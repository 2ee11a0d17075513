package expression

import (
	"bytes"
	"math/bits"
)

// CostLimit is the most Work that one evaluation may take: about 50 ms. Making values is charged by their size, so
// it also bounds the memory of an evaluation, to some tens of MB.
const CostLimit = 5_000_000

// The prices, in units of Work.
const (
	// bytesScanned and bytesMade are the bytes that one unit looks through, and that one unit allocates and fills.
	bytesScanned = 32
	bytesMade    = 4
	// keysScanned is how many keys of an object one unit compares.
	keysScanned = 3
	callCost    = 8
	elementCost = 10
	libraryCost = 20
	// zoneCost is for loading a time zone by its name.
	zoneCost = 2000
)

// spend charges work, and reports whether the evaluation is still within its limit.
func (s *Scope) spend(work int) bool {
	s.Work += int64(work)
	return s.Work <= s.limit
}

// surcharge is the work of a function of cel-go's that can be far more than the size of its arguments.
func surcharge(function string, args []value) int {
	switch function {
	case "replace":
		return (bytes.Count(args[0].text, args[1].text) + 1) * (1 + len(args[2].text)/bytesMade)
	case "split":
		return bytes.Count(args[0].text, args[1].text) * elementCost
	case "join":
		if len(args) == 2 && args[0].kind == listKind {
			return args[0].length() * len(args[1].text) / bytesMade
		}
	case "indexOf", "lastIndexOf":
		return len(args[0].text) + len(args[0].text)*len(args[1].text)/bytesScanned
	case "charAt", "substring", "reverse", "lowerAscii", "upperAscii", "strings.quote":
		// These unpack the text into code points.
		return len(args[0].text)
	case "format":
		// One clause prints at most the 309 digits of a double and 100 places.
		return bytes.Count(args[0].text, []byte("%")) * 400 / bytesMade
	case "lists.range":
		return int(min(max(args[0].int(), 0), CostLimit)) * elementCost
	}
	if len(args) == 2 && args[0].kind == timestampKind && args[1].kind == stringKind {
		return zoneCost
	}
	return 0
}

// passes is about how often a function of cel-go's goes over its arguments, if that depends on their size.
func passes(function string, args []value) int {
	switch function {
	case "hasAny", "hasAll", "hasOnly", "hasExactly":
		return min(args[0].length(), args[1].length()) / 4
	case sortByKeys:
		return bits.Len(uint(args[0].length())) / 4
	}
	return 0
}
