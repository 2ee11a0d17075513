package schema

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Kind is an Iceberg v2 type without its parameters.
type Kind uint8

// The kinds. Those up to TimestampTz are words, and the other primitives are bytes: see package row.
const (
	Boolean Kind = iota
	Int
	Long
	Float
	Double
	Date
	Time
	Timestamp
	TimestampTz
	String
	Binary
	Fixed
	UUID
	Decimal
	Struct
	List
	Map
)

var kindNames = [...]string{
	"boolean", "int", "long", "float", "double", "date", "time", "timestamp", "timestamptz",
	"string", "binary", "fixed", "uuid", "decimal", "struct", "list", "map",
}

// IsWord reports whether a value takes eight bytes in a row.
func (k Kind) IsWord() bool { return k <= TimestampTz }

// IsPrimitive reports whether the kind has no children.
func (k Kind) IsPrimitive() bool { return k < Struct }

// Type is a kind with its parameters.
type Type struct {
	Kind Kind
	// Precision and Scale belong to Decimal, and Length to Fixed.
	Precision, Scale, Length int
}

// String formats a primitive type as Iceberg does.
func (t Type) String() string {
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case Fixed:
		return fmt.Sprintf("fixed[%d]", t.Length)
	}
	return kindNames[t.Kind]
}

// Width is the size of a Fixed, UUID or Decimal value in a file.
func (t Type) Width() int {
	switch t.Kind {
	case UUID:
		return 16
	case Decimal:
		return int(math.Ceil((float64(t.Precision)*math.Log2(10) + 1) / 8))
	}
	return t.Length
}

// ParsePrimitive reads a primitive type as Iceberg writes it.
func ParsePrimitive(text string) (Type, error) {
	plain := strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if i := slices.Index(kindNames[:Struct], plain); i >= 0 && Kind(i) != Fixed && Kind(i) != Decimal {
		return Type{Kind: Kind(i)}, nil
	}

	t := Type{Kind: Decimal}
	if _, err := fmt.Sscanf(plain, "decimal(%d,%d)", &t.Precision, &t.Scale); err == nil && t.String() == plain {
		if t.Precision < 1 || t.Precision > 38 || t.Scale < 0 || t.Scale > t.Precision {
			return t, fmt.Errorf("%s needs a precision of 1 to 38, and a scale of 0 to the precision", text)
		}
		return t, nil
	}

	t = Type{Kind: Fixed}
	if _, err := fmt.Sscanf(plain, "fixed[%d]", &t.Length); err == nil && t.String() == plain && t.Length > 0 {
		return t, nil
	}
	return t, fmt.Errorf("%q is not a type", text)
}
