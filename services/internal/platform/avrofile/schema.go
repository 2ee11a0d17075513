package avrofile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Kind is how a type is encoded.
type Kind uint8

// The kinds. Those up to String are Avro's primitives.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Bytes
	String
	Fixed
	Enum
	Record
	Array
	Map
	Union
)

var kindNames = []string{
	"null", "boolean", "int", "long", "float", "double", "bytes", "string", "fixed", "enum", "record", "array", "map", "union",
}

// String is Avro's name for the kind.
func (k Kind) String() string { return kindNames[k] }

func primitiveNamed(name string) (Kind, bool) {
	index := slices.Index(kindNames[:String+1], name)
	return Kind(index), index >= 0
}

const (
	longestName  = 1024
	largestFixed = 64 << 20
)

// Type is one type of a schema. A named type is shared by all that refer to it.
type Type struct {
	Kind Kind
	// Children are the types of a record's fields, a union's branches, or the one type in an array or a map.
	Children []*Type
	// Names are a record's field names, or an enum's symbols.
	Names []string
	// Size is the length of a fixed.
	Size int
	// Attributes is the JSON object that defines the type, with such keys as logicalType. A bare name has none.
	Attributes map[string]any
	// FieldAttributes are the JSON objects of a record's fields, with such keys as field-id.
	FieldAttributes []map[string]any
}

// Schema is a container's schema.
type Schema struct {
	Root *Type
	// Recursive is set if a record holds itself, so that its types form a cycle.
	Recursive bool
}

// ParseSchema reads Header.Schema.
func ParseSchema(text string) (Schema, error) {
	var spec any
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return Schema{}, err
	}
	p := parser{named: map[string]*Type{}, open: map[*Type]bool{}}
	root, err := p.parse(spec, "")
	return Schema{Root: root, Recursive: p.recursive}, err
}

// parser reads a schema that encoding/json has decoded.
type parser struct {
	// named holds the types defined so far, by full name.
	named map[string]*Type
	// open holds the records whose fields are being read.
	open      map[*Type]bool
	recursive bool
}

func (p *parser) parse(spec any, namespace string) (*Type, error) {
	switch spec := spec.(type) {
	case string:
		return p.lookUp(spec, namespace)
	case []any:
		return p.withChildren(&Type{Kind: Union}, namespace, spec...)
	case map[string]any:
		return p.parseObject(spec, namespace)
	}
	return nil, errors.New("a type is missing")
}

func (p *parser) lookUp(name, namespace string) (*Type, error) {
	if kind, ok := primitiveNamed(name); ok {
		return &Type{Kind: kind}, nil
	}
	for _, fullName := range []string{namespace + "." + name, name} {
		if t := p.named[fullName]; t != nil {
			p.recursive = p.recursive || p.open[t]
			return t, nil
		}
	}
	return nil, fmt.Errorf("the type %.80q is not defined", name)
}

func (p *parser) withChildren(t *Type, namespace string, specs ...any) (*Type, error) {
	for _, spec := range specs {
		child, err := p.parse(spec, namespace)
		if err != nil {
			return nil, err
		}
		if t.Kind == Union && child.Kind == Union {
			return nil, errors.New("a union holds a union")
		}
		t.Children = append(t.Children, child)
	}
	return t, nil
}

func (p *parser) parseObject(spec map[string]any, namespace string) (*Type, error) {
	kindName, _ := spec["type"].(string)
	switch kindName {
	case "array":
		return p.withChildren(&Type{Kind: Array, Attributes: spec}, namespace, spec["items"])
	case "map":
		return p.withChildren(&Type{Kind: Map, Attributes: spec}, namespace, spec["values"])
	case "record", "error":
		return p.parseNamed(&Type{Kind: Record, Attributes: spec}, namespace)
	case "enum":
		return p.parseNamed(&Type{Kind: Enum, Attributes: spec}, namespace)
	case "fixed":
		return p.parseNamed(&Type{Kind: Fixed, Attributes: spec}, namespace)
	}
	if kind, ok := primitiveNamed(kindName); ok {
		return &Type{Kind: kind, Attributes: spec}, nil
	}
	return p.parse(spec["type"], namespace)
}

// parseNamed defines a type's name before it reads the rest, which may refer to that name.
func (p *parser) parseNamed(t *Type, namespace string) (*Type, error) {
	name, _ := t.Attributes["name"].(string)
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		namespace = name[:dot]
		name = name[dot+1:]
	} else if own, ok := t.Attributes["namespace"].(string); ok {
		namespace = own
	}
	if len(namespace)+len(name) > longestName {
		return nil, fmt.Errorf("a type's name is longer than %d bytes", longestName)
	}
	p.named[strings.TrimPrefix(namespace+"."+name, ".")] = t

	switch t.Kind {
	case Fixed:
		return t, t.parseSize()
	case Enum:
		return t, t.parseSymbols()
	}
	return p.parseFields(t, namespace)
}

func (t *Type) parseSize() error {
	size, ok := t.Attributes["size"].(float64)
	if !ok || size < 0 || size > largestFixed {
		return errors.New("a fixed type has no usable size")
	}
	t.Size = int(size)
	return nil
}

func (t *Type) parseSymbols() error {
	symbols, _ := t.Attributes["symbols"].([]any)
	for _, symbol := range symbols {
		name, ok := symbol.(string)
		if !ok {
			return errors.New("an enum's symbol is not a string")
		}
		t.Names = append(t.Names, name)
	}
	return nil
}

func (p *parser) parseFields(record *Type, namespace string) (*Type, error) {
	fields, ok := record.Attributes["fields"].([]any)
	if !ok {
		return nil, errors.New("a record has no list of fields")
	}
	types := make([]any, len(fields))
	seen := map[string]bool{}
	for i, each := range fields {
		field, _ := each.(map[string]any)
		name, _ := field["name"].(string)
		if name == "" || seen[name] {
			return nil, fmt.Errorf("the field name %.80q is empty or used twice", name)
		}
		seen[name] = true
		types[i] = field["type"]
		record.Names = append(record.Names, name)
		record.FieldAttributes = append(record.FieldAttributes, field)
	}
	p.open[record] = true
	defer delete(p.open, record)
	return p.withChildren(record, namespace, types...)
}
