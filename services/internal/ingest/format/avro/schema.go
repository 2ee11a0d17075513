package avro

import (
	"fmt"

	"github.com/lakemill/lakemill/services/internal/ingest/connect"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// node is one type of a schema, with what its values become. Named types are shared, so nodes may form cycles.
type node struct {
	*avrofile.Type
	// children are the nodes of Type.Children.
	children []*node
	// column is the type of a single value's column, and "" for a null, a union and a nested type.
	column string

	// decimal is set for a decimal, which has a scale.
	decimal bool
	scale   int
	// perSecond is how many of a time's or a timestamp's units make a second.
	perSecond int64
	// temporal is set for one of Debezium's dates or times that is no count of units.
	temporal *connect.Temporal
	// marksList is set for an array of a change event, whose column exists before it has a value.
	marksList bool
}

// layout is all that follows from a container's schema.
type layout struct {
	schema string
	root   *node
	// columns has each column's type, by dotted path.
	columns map[string]string
	// types is the same for a format.Sink. It is made on first use.
	types *format.Types
}

func newLayout(schema string, changeEvents bool) (*layout, error) {
	parsed, err := avrofile.ParseSchema(schema)
	if err != nil {
		return nil, err
	}
	nodes := map[*avrofile.Type]*node{}
	root := newNode(parsed.Root, nodes)
	if changeEvents {
		applyConnectTypes(nodes)
	}
	columns, err := declaredTypes(root, changeEvents)
	if err != nil {
		return nil, err
	}
	return &layout{schema: schema, root: root, columns: columns}, nil
}

var primitiveColumns = map[avrofile.Kind]string{
	avrofile.Boolean: "boolean", avrofile.Int: "int", avrofile.Long: "long", avrofile.Float: "float", avrofile.Double: "double",
	avrofile.Bytes: "binary", avrofile.Fixed: "binary", avrofile.String: "string", avrofile.Enum: "string",
}

// clocks are the logical types that count time, by encoding and name.
var clocks = map[string]struct {
	column    string
	perSecond int64
}{
	"int date": {"date", 0}, "int time-millis": {"time", 1e3}, "long time-micros": {"time", 1e6},
	"long timestamp-millis": {"timestamptz", 1e3}, "long local-timestamp-millis": {"timestamp", 1e3},
	"long timestamp-micros": {"timestamptz", 1e6}, "long local-timestamp-micros": {"timestamp", 1e6},
	"long timestamp-nanos": {"timestamptz", 1e9}, "long local-timestamp-nanos": {"timestamp", 1e9},
}

// newNode makes one node for each type, and keeps them in made.
func newNode(t *avrofile.Type, made map[*avrofile.Type]*node) *node {
	if n := made[t]; n != nil {
		return n
	}
	n := &node{Type: t, column: primitiveColumns[t.Kind]}
	made[t] = n
	if t.Kind == avrofile.Fixed && t.Size > 0 {
		n.column = fmt.Sprintf("fixed[%d]", t.Size)
	}
	n.applyLogicalType()
	for _, child := range t.Children {
		n.children = append(n.children, newNode(child, made))
	}
	return n
}

// applyLogicalType ignores one that is unknown or invalid, as Avro asks of its readers.
func (n *node) applyLogicalType() {
	logical, _ := n.Attributes["logicalType"].(string)
	precision, _ := n.Attributes["precision"].(float64)
	scale, _ := n.Attributes["scale"].(float64)
	if clock, ok := clocks[n.Kind.String()+" "+logical]; ok {
		n.column = clock.column
		n.perSecond = clock.perSecond
	}

	isBinary := n.Kind == avrofile.Bytes || n.Kind == avrofile.Fixed
	switch {
	case n.column == "timestamptz" && n.Attributes["adjust-to-utc"] == false: // Iceberg's way to say local
		n.column = "timestamp"
	case logical == "uuid" && (n.Kind == avrofile.String || n.Size == 16):
		n.column = "uuid"
	case logical == "decimal" && isBinary && jsonfmt.IsDecimal(int(precision), int(scale)):
		n.column = jsonfmt.DecimalType(int(precision), int(scale))
		n.decimal = true
		n.scale = int(scale)
	}
}
