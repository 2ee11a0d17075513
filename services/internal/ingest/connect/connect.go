// Package connect has the logical types of Kafka Connect and Debezium, so that they give the same columns and values in
// every format.
package connect

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

var withoutPackage = strings.NewReplacer("io.debezium.time.", "", "io.debezium.data.", "", "org.apache.kafka.connect.data.", "")

// ShortName is the name of a logical type without its package.
func ShortName(name string) string { return withoutPackage.Replace(name) }

// DecimalType is the smallest decimal that holds each value of a database's, or text if Iceberg has none. The precision
// may be empty. PostgreSQL also allows a scale below zero, or above the precision.
func DecimalType(precisionText string, scale int) schema.Type {
	const mostDigits = 38
	precision, err := strconv.Atoi(cmp.Or(precisionText, strconv.Itoa(mostDigits)))
	if err != nil || precision < 1 || precision > mostDigits || scale > mostDigits || scale < precision-mostDigits {
		return schema.Type{Kind: schema.String}
	}
	if scale < 0 {
		return schema.Type{Kind: schema.Decimal, Precision: precision - scale}
	}
	return schema.Type{Kind: schema.Decimal, Precision: max(precision, scale), Scale: scale}
}
