package expression

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"
)

// equal is CEL's ==, for which values of different types are unequal, except for numbers.
func (s *Scope) equal(a, b value) bool {
	if !s.spend(1) {
		return false
	}
	if a.kind.isNumber() && b.kind.isNumber() {
		order, ordered := s.compareNumbers(a, b)
		return ordered && order == 0
	}
	if a.kind != b.kind {
		return false
	}
	switch a.kind {
	case nullKind, boolKind, durationKind:
		return a.bits == b.bits
	case stringKind, bytesKind:
		s.spend(min(len(a.text), len(b.text)) / bytesScanned)
		return bytes.Equal(a.text, b.text)
	case timestampKind:
		return a.instant().Equal(b.instant())
	case typeKind:
		return a.held == b.held
	case listKind:
		return slices.EqualFunc(s.elements(a), s.elements(b), s.equal)
	case mapKind:
		return s.equalMaps(a, b)
	case optionalKind:
		first, hasFirst := a.inner()
		second, hasSecond := b.inner()
		return hasFirst == hasSecond && s.equal(first, second)
	}
	return false
}

func (s *Scope) equalMaps(a, b value) bool {
	entries := s.entries(a)
	if len(entries) != len(s.entries(b)) {
		return false
	}
	for _, entry := range entries {
		other, ok := s.find(b, entry.key)
		if !ok || !s.equal(entry.value, other) {
			return false
		}
	}
	return true
}

// compareNumbers orders two numbers of any types. A NaN has no order.
func (s *Scope) compareNumbers(a, b value) (order int, ordered bool) {
	switch {
	case a.kind == intKind && b.kind == intKind:
		return cmp.Compare(a.int(), b.int()), true
	case a.kind == doubleKind || b.kind == doubleKind:
		x, y := a.double(), b.double()
		if x == y && a.source.Exists() && b.source.Exists() {
			return s.compareDigits(a, b), true
		}
		return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
	case a.kind == intKind && a.int() < 0:
		return -1, true
	case b.kind == intKind && b.int() < 0:
		return 1, true
	}
	return cmp.Compare(a.bits, b.bits), true
}

// compareDigits orders two fields that are the same as doubles, so that two ids of 25 digits are not taken for one.
func (s *Scope) compareDigits(a, b value) int {
	// A double has 15 sure digits. An exponent is left out, since it could make a number of any size.
	const sure, longest = 15, 100
	first := string(digitsOf(a.source))
	second := string(digitsOf(b.source))
	length := max(len(first), len(second))
	if length <= sure || length > longest || strings.ContainsAny(first+second, "eE") {
		return 0
	}
	s.spend(5 * libraryCost)
	x, isFirstRead := new(big.Rat).SetString(first)
	y, isSecondRead := new(big.Rat).SetString(second)
	if !isFirstRead || !isSecondRead {
		return 0
	}
	return x.Cmp(y)
}

// ordering makes one of <, <=, > and >= for numbers and strings. It leaves other types to cel-go.
func ordering(holds func(order int) bool) shortcut {
	return func(s *Scope, args []value) (value, bool) {
		a, b := &args[0], &args[1]
		switch {
		case a.kind.isNumber() && b.kind.isNumber():
			order, ordered := s.compareNumbers(*a, *b)
			return boolValue(holds(order)), ordered
		case a.kind == stringKind && b.kind == stringKind:
			s.spend(min(len(a.text), len(b.text)) / bytesScanned)
			return boolValue(holds(bytes.Compare(a.text, b.text))), true
		}
		return value{}, false
	}
}

// contains reports whether a list has an element that equals the value.
func (s *Scope) contains(list, wanted value) bool {
	found := false
	s.each(list, func(element value) bool {
		found = s.equal(element, wanted)
		return !found
	})
	return found
}
