package fileinput

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// leaf is a primitive Parquet column's type in a table, and the way to write its values.
type leaf struct {
	column string
	write  func([]byte, parquet.Value) []byte
}

func leafOf(t parquet.Type, element format.SchemaElement) leaf {
	// parquet-go translates the annotations of old writers, but drops logical types that it does not know.
	logical := element.LogicalType.Value
	if logical == nil && t.LogicalType() != nil {
		logical = t.LogicalType().Value
	}
	switch logical := logical.(type) {
	case *format.StringType, *format.EnumType:
		return leaf{"string", func(out []byte, v parquet.Value) []byte { return jsonfmt.String(out, v.ByteArray()) }}
	case *format.JsonType:
		return leaf{"json", appendJSON}
	case *format.UUIDType:
		return leaf{"uuid", func(out []byte, v parquet.Value) []byte { return jsonfmt.UUID(out, v.ByteArray()) }}
	case *format.NullType:
		return leaf{"", func(out []byte, _ parquet.Value) []byte { return append(out, "null"...) }}
	case *format.Float16Type:
		return leaf{"float", appendFloat16}
	case *format.DateType:
		return leaf{"date", func(out []byte, v parquet.Value) []byte { return jsonfmt.Date(out, v.Int32()) }}
	case *format.TimeType:
		perSecond := ticksPerSecond(logical.Unit)
		return leaf{"time", func(out []byte, v parquet.Value) []byte { return jsonfmt.Time(out, signed(v), perSecond) }}
	case *format.TimestampType:
		return timestampLeaf(ticksPerSecond(logical.Unit), logical.IsAdjustedToUTC)
	case *format.DecimalType:
		if precision, scale := int(logical.Precision), int(logical.Scale); jsonfmt.IsDecimal(precision, scale) {
			return decimalLeaf(precision, scale)
		}
	case *format.IntType:
		if !logical.IsSigned && logical.BitWidth == 32 {
			return leaf{"long", func(out []byte, v parquet.Value) []byte { return strconv.AppendUint(out, uint64(v.Uint32()), 10) }}
		}
		if !logical.IsSigned && logical.BitWidth == 64 {
			return leaf{"decimal(20,0)", func(out []byte, v parquet.Value) []byte { return strconv.AppendUint(out, v.Uint64(), 10) }}
		}
	}
	return physicalLeaf(t)
}

func physicalLeaf(t parquet.Type) leaf {
	integer := func(out []byte, v parquet.Value) []byte { return strconv.AppendInt(out, signed(v), 10) }
	base64 := func(out []byte, v parquet.Value) []byte { return jsonfmt.Bytes(out, v.ByteArray()) }
	switch t.Kind() {
	case parquet.Boolean:
		return leaf{"boolean", func(out []byte, v parquet.Value) []byte { return strconv.AppendBool(out, v.Boolean()) }}
	case parquet.Int32:
		return leaf{"int", integer}
	case parquet.Int64:
		return leaf{"long", integer}
	case parquet.Int96:
		return leaf{"timestamptz", appendInt96}
	case parquet.Float:
		return leaf{"float", func(out []byte, v parquet.Value) []byte { return jsonfmt.Float(out, float64(v.Float()), 32) }}
	case parquet.Double:
		return leaf{"double", func(out []byte, v parquet.Value) []byte { return jsonfmt.Float(out, v.Double(), 64) }}
	case parquet.FixedLenByteArray:
		return leaf{fmt.Sprintf("fixed[%d]", t.Length()), base64}
	}
	return leaf{"binary", base64}
}

func timestampLeaf(perSecond int64, zoned bool) leaf {
	column := "timestamp"
	if zoned {
		column = "timestamptz"
	}
	return leaf{column, func(out []byte, v parquet.Value) []byte {
		return jsonfmt.Timestamp(out, jsonfmt.Instant(v.Int64(), perSecond), zoned)
	}}
}

func decimalLeaf(precision, scale int) leaf {
	return leaf{jsonfmt.DecimalType(precision, scale), func(out []byte, v parquet.Value) []byte {
		switch {
		case v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64:
			return jsonfmt.Decimal(out, binary.BigEndian.AppendUint64(nil, uint64(signed(v))), scale)
		case len(v.ByteArray()) > jsonfmt.MaxDecimalBytes:
			return jsonfmt.Bytes(out, v.ByteArray())
		}
		return jsonfmt.Decimal(out, v.ByteArray(), scale)
	}}
}

func ticksPerSecond(unit format.TimeUnit) int64 {
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		return 1e3
	case *format.MicroSeconds:
		return 1e6
	}
	return 1e9
}

func signed(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

// appendJSON keeps as a string what only claims to be JSON.
func appendJSON(out []byte, v parquet.Value) []byte {
	compact := bytes.NewBuffer(out)
	if err := json.Compact(compact, v.ByteArray()); err == nil {
		return compact.Bytes()
	}
	return jsonfmt.String(out, v.ByteArray())
}

// appendInt96 reads the timestamp of Hive and Spark: nanoseconds since midnight, and a Julian day.
func appendInt96(out []byte, v parquet.Value) []byte {
	const julianDayOf1970 = 2_440_588
	words := v.Int96()
	at := time.Unix((int64(words[2])-julianDayOf1970)*86_400, int64(words[1])<<32|int64(words[0]))
	return jsonfmt.Timestamp(out, at.UTC(), true)
}

func appendFloat16(out []byte, v parquet.Value) []byte {
	bits := binary.LittleEndian.Uint16(v.ByteArray())
	exponent := int(bits >> 10 & 31)
	fraction := float64(bits & 1023)
	value := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		value = math.Inf(1)
	case exponent == 31:
		value = math.NaN()
	}
	if bits>>15 == 1 {
		value = -value
	}
	return jsonfmt.Float(out, value, 32)
}
