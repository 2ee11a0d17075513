package layout

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// textType takes PostgreSQL's text of a value as it is.
const textType = "string"

// Values says what a column's values become in the mirror.
type Values struct {
	// Type and Form are those of pgmirror.Column.
	Type string        `json:"type"`
	Form pgmirror.Form `json:"form,omitempty"`
	// Base is the OID of the type below all domains, with text for varchar.
	Base uint32 `json:"base"`
	// Spellings has a checksum of each label and each list of attributes that the text of a value can depend on.
	Spellings []uint32 `json:"spellings,omitempty"`
}

// Kind tells the types that are made of others.
type Kind string

// The kinds. Any other type has none.
const (
	Domain Kind = "domain"
	Array  Kind = "array"
	Range  Kind = "range"
)

// Type is a row of pg_type.
type Type struct {
	OID  uint32
	Kind Kind
	// Parts are the types that it is made of. A type with a Kind has exactly one.
	Parts []uint32
	// Modifier is the one that a domain gives its base type, or -1.
	Modifier int32
	// Spellings are an enum's labels, each with its OID, or a composite type's list of attributes.
	Spellings []string
}

// Types has, by OID, the types of some columns and all that those are made of.
type Types map[uint32]Type

// Values says what the values of a declared type become.
func (types Types) Values(oid uint32, modifier int32) Values {
	base, modifier := types.belowDomains(oid, modifier)
	values := Values{Base: base, Type: primitive(base, modifier), Spellings: types.spellings(oid)}
	if base == pgtype.VarcharOID {
		values.Base = pgtype.TextOID
	}

	switch t := types[base]; t.Kind {
	case Array:
		values.Form = pgmirror.Array
		values.Type = primitive(types.belowDomains(t.Parts[0], modifier))
	case Range:
		values.Form = pgmirror.Range
		values.Type = primitive(types.belowDomains(t.Parts[0], modifier))
	}
	return values
}

func (types Types) belowDomains(oid uint32, modifier int32) (uint32, int32) {
	for types[oid].Kind == Domain {
		modifier = max(modifier, types[oid].Modifier)
		oid = types[oid].Parts[0]
	}
	return oid, modifier
}

func (types Types) spellings(oid uint32) []uint32 {
	var sums []uint32
	for _, spelling := range types[oid].Spellings {
		sums = append(sums, crc32.ChecksumIEEE([]byte(spelling)))
	}
	for _, part := range types[oid].Parts {
		sums = append(sums, types.spellings(part)...)
	}
	slices.Sort(sums)
	return slices.Compact(sums)
}

func primitive(oid uint32, modifier int32) string {
	switch oid {
	case pgtype.BoolOID:
		return "boolean"
	case pgtype.Int2OID, pgtype.Int4OID:
		return "int"
	case pgtype.Int8OID, pgtype.OIDOID:
		return "long"
	case pgtype.Float4OID:
		return "float"
	case pgtype.Float8OID:
		return "double"
	case pgtype.NumericOID:
		return decimal(modifier)
	case pgtype.DateOID:
		return "date"
	case pgtype.TimeOID:
		return "time"
	case pgtype.TimestampOID:
		return "timestamp"
	case pgtype.TimestamptzOID:
		return "timestamptz"
	case pgtype.UUIDOID:
		return "uuid"
	case pgtype.ByteaOID:
		return "binary"
	}
	return textType
}

const (
	decimalFormat = "decimal(%d,%d)"
	// mostDigits is the highest precision of Iceberg's decimals.
	mostDigits = 38
)

// decimal returns the decimal type that holds every number of a numeric type, or else the type for text.
func decimal(modifier int32) string {
	// Less this offset, a modifier has the precision in its upper half, and the scale in its lowest 11 bits, with a sign.
	const offset = 4
	if modifier < offset {
		return textType
	}
	precision := (modifier - offset) >> 16
	scale := (modifier - offset) << 21 >> 21

	// Iceberg's scale lies between 0 and the precision, and PostgreSQL's need not.
	if scale < 0 {
		precision -= scale
		scale = 0
	}
	precision = max(precision, scale)
	if precision > mostDigits {
		return textType
	}
	return fmt.Sprintf(decimalFormat, precision, scale)
}

// widensTo reports whether a column's stored values are as good under another type.
func (v Values) widensTo(wider Values) bool {
	if v.Base != wider.Base || v.Form != wider.Form {
		return false
	}
	if v.Type == wider.Type {
		return true
	}
	var precision, scale, widerPrecision, widerScale int
	if _, err := fmt.Sscanf(v.Type, decimalFormat, &precision, &scale); err != nil {
		return false
	}
	if _, err := fmt.Sscanf(wider.Type, decimalFormat, &widerPrecision, &widerScale); err != nil {
		return false
	}
	return scale == widerScale && precision < widerPrecision
}
