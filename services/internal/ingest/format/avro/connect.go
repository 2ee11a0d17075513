package avro

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/connect"
	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// This file has the types that Kafka Connect's Avro converter names in the attribute connect.name. They give the same
// columns as in Debezium's JSON.

// applyConnectTypes is for the nodes of a change event.
func applyConnectTypes(nodes map[*avrofile.Type]*node) {
	for _, n := range nodes {
		n.applyConnectType()
	}
}

// applyConnectType ignores a name that is unknown, or that does not suit the type's encoding.
func (n *node) applyConnectType() {
	fullName, _ := n.Attributes["connect.name"].(string)
	name := connect.ShortName(fullName)
	temporal, isTemporal := connect.FindTemporal(name)
	isCount := n.Kind == avrofile.Int || n.Kind == avrofile.Long && name != "Date"
	switch {
	case isTemporal && temporal.Unit != 0 && isCount:
		n.column = temporal.Column().String()
		n.perSecond = int64(time.Second / temporal.Unit)
	case isTemporal && temporal.Unit == 0 && (n.Kind == avrofile.String || n.Kind == avrofile.Record):
		n.column = temporal.Column().String()
		n.temporal = &temporal
	case name == "Decimal" && n.Kind == avrofile.Bytes:
		n.applyConnectDecimal()
	case name == "VariableScaleDecimal" && n.hasVariableDecimalFields():
		// Each value has a scale of its own, so only text holds them all.
		n.column = "string"
	case n.Kind == avrofile.Array:
		n.marksList = true
	}
}

// temporal reads a date or a time that comes as text or as a record. One that is none stays as it came.
func (d *decoder) temporal(n *node, depth int) error {
	if depth >= tape.MaxDepth {
		return errTooDeep
	}
	mark := d.tape.Mark()
	encoded := d.tape.Value(uint32(len(d.tape.Tokens)))
	var err error
	if n.Kind == avrofile.Record {
		err = d.record(n, depth+1)
	} else {
		err = d.text()
	}
	if err != nil {
		return err
	}
	if at, ok := n.temporal.Read(encoded); ok {
		d.tape.Truncate(mark)
		n.temporal.Append(d.tape, at)
	}
	return nil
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
	n.column = connect.DecimalType(precision, scale).String()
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
