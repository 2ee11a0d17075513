package avro

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// This file has the types that Kafka Connect's Avro converter names in the attribute connect.name. They give the same
// columns as in Debezium's JSON.

// connectClocks are the types that count time, by their names without the package.
var connectClocks = map[string]struct {
	column    string
	perSecond int64
}{
	"Date": {"date", 0}, "Time": {"time", 1e3}, "MicroTime": {"time", 1e6}, "NanoTime": {"time", 1e9},
	"Timestamp": {"timestamp", 1e3}, "MicroTimestamp": {"timestamp", 1e6}, "NanoTimestamp": {"timestamp", 1e9},
}

var withoutPackage = strings.NewReplacer("io.debezium.time.", "", "io.debezium.data.", "", "org.apache.kafka.connect.data.", "")

// applyConnectType ignores a name that is unknown, or that does not suit the type's encoding.
func (n *node) applyConnectType() {
	fullName, _ := n.Attributes["connect.name"].(string)
	name := withoutPackage.Replace(fullName)
	clock, isClock := connectClocks[name]
	switch {
	case isClock && (n.Kind == avrofile.Int || n.Kind == avrofile.Long && name != "Date"):
		n.column = clock.column
		n.perSecond = clock.perSecond
	case name == "ZonedTimestamp" && n.Kind == avrofile.String:
		n.column = "timestamptz"
	case name == "Decimal" && n.Kind == avrofile.Bytes:
		n.applyConnectDecimal()
	case name == "VariableScaleDecimal" && n.hasVariableDecimalFields():
		// Each value has a scale of its own, so only text holds them all.
		n.column = "string"
	}
}

// applyConnectDecimal goes by Connect's parameters, since the converter says 64 digits where the database has said none.
func (n *node) applyConnectDecimal() {
	parameters, _ := n.Attributes["connect.parameters"].(map[string]any)
	precision, _ := parameters["connect.decimal.precision"].(string)
	scaleText, _ := parameters["scale"].(string)
	scale, err := strconv.Atoi(scaleText)
	if err != nil || scale > largestScale || scale < -largestScale {
		return
	}
	n.decimal = true
	n.scale = scale
	n.column = fmt.Sprintf("decimal(%s,%d)", cmp.Or(precision, "38"), scale)
	if _, err := schema.ParsePrimitive(n.column); err != nil {
		n.column = "string"
	}
}

// largestScale bounds the zeros that a decimal is printed with.
const largestScale = 20_000

func (n *node) hasVariableDecimalFields() bool {
	return n.Kind == avrofile.Record && slices.Equal(n.Names, []string{"scale", "value"}) &&
		n.children[0].Kind == avrofile.Int && n.children[1].Kind == avrofile.Bytes
}

// variableDecimal reads a record of a scale and an unscaled value.
func (d *decoder) variableDecimal() error {
	scale, err := d.readLong()
	if err != nil {
		return err
	}
	unscaled, err := decode[[]byte](d, d.bytes)
	if err != nil {
		return err
	}
	if len(unscaled) > jsonfmt.MaxDecimalBytes || scale > largestScale || scale < -largestScale {
		return fmt.Errorf("%w: a decimal has more than %d bytes, or a scale past %d", ErrTooLarge, jsonfmt.MaxDecimalBytes, largestScale)
	}
	d.tape.AppendQuotedDecimal(unscaled, int(scale))
	return d.spend(len(unscaled) + int(max(scale, -scale)))
}
