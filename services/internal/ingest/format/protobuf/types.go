package protobuf

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// messageType is what it takes to read one type of message. Types may hold each other, and so form cycles.
type messageType struct {
	name string
	// form is what a message of the type becomes.
	form form
	// fields are in the order of their declaration.
	fields []*field
	// low has the fields with small numbers, by number, and high has the others.
	low  []*field
	high map[protowire.Number]*field
	// slots is how many a frame needs: one for each field, and then one for each oneof.
	slots int
}

// field is a field of a message type.
type field struct {
	name   string
	number protowire.Number
	kind   protoreflect.Kind
	// wire is how one value is encoded.
	wire protowire.Type
	// slot is the field's index in its type. oneofSlot is that of its oneof in a frame, or 0 if it is in none.
	slot, oneofSlot int
	// repeated is set for a list and for a map. A map's message is its entry, whose fields are the key and the value.
	repeated, isMap bool
	// hasPresence is set if a field that was not sent is null, and does not read as its default.
	hasPresence bool
	message     *messageType
	enum        map[int32]string
	// column is the type of one value, as schema.ParsePin reads it, or "" for a message whose fields are columns.
	column string
}

func (t *messageType) byNumber(number protowire.Number) *field {
	if int(number) < len(t.low) {
		return t.low[number]
	}
	return t.high[number]
}

// typeSet makes each message type once.
type typeSet map[protoreflect.FullName]*messageType

func (s typeSet) typeOf(descriptor protoreflect.MessageDescriptor) *messageType {
	const highestLow = 255
	if t := s[descriptor.FullName()]; t != nil {
		return t
	}
	fields := descriptor.Fields()
	t := &messageType{
		name:  string(descriptor.FullName()),
		form:  formOf(descriptor),
		high:  map[protowire.Number]*field{},
		slots: fields.Len() + descriptor.Oneofs().Len(),
	}
	s[descriptor.FullName()] = t

	for i := range fields.Len() {
		f := s.newField(fields.Get(i))
		t.fields = append(t.fields, f)
		if f.number > highestLow {
			t.high[f.number] = f
			continue
		}
		for len(t.low) <= int(f.number) {
			t.low = append(t.low, nil)
		}
		t.low[f.number] = f
	}
	return t
}

func (s typeSet) newField(descriptor protoreflect.FieldDescriptor) *field {
	f := &field{
		name:        string(descriptor.Name()),
		number:      descriptor.Number(),
		kind:        descriptor.Kind(),
		wire:        kinds[descriptor.Kind()].wire,
		column:      kinds[descriptor.Kind()].column,
		slot:        descriptor.Index(),
		repeated:    descriptor.Cardinality() == protoreflect.Repeated,
		isMap:       descriptor.IsMap(),
		hasPresence: descriptor.HasPresence(),
	}
	if oneof := descriptor.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneofSlot = descriptor.ContainingMessage().Fields().Len() + oneof.Index()
	}
	if enum := descriptor.Enum(); enum != nil {
		f.enum = map[int32]string{}
		// Of several names for one number, the first holds.
		for i := enum.Values().Len() - 1; i >= 0; i-- {
			value := enum.Values().Get(i)
			f.enum[int32(value.Number())] = string(value.Name())
		}
	}
	if descriptor.Message() != nil {
		f.message = s.typeOf(descriptor.Message())
		f.column = f.message.form.column(descriptor)
	}
	return f
}

// unsignedColumn holds every unsigned number of 64 bits.
const unsignedColumn = "decimal(20,0)"

var kinds = map[protoreflect.Kind]struct {
	wire   protowire.Type
	column string
}{
	protoreflect.BoolKind:     {protowire.VarintType, "boolean"},
	protoreflect.EnumKind:     {protowire.VarintType, "string"},
	protoreflect.Int32Kind:    {protowire.VarintType, "int"},
	protoreflect.Sint32Kind:   {protowire.VarintType, "int"},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, "int"},
	protoreflect.Uint32Kind:   {protowire.VarintType, "long"},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, "long"},
	protoreflect.Int64Kind:    {protowire.VarintType, "long"},
	protoreflect.Sint64Kind:   {protowire.VarintType, "long"},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, "long"},
	protoreflect.Uint64Kind:   {protowire.VarintType, unsignedColumn},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, unsignedColumn},
	protoreflect.FloatKind:    {protowire.Fixed32Type, "float"},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, "double"},
	protoreflect.StringKind:   {protowire.BytesType, "string"},
	protoreflect.BytesKind:    {protowire.BytesType, "binary"},
	protoreflect.MessageKind:  {protowire.BytesType, ""},
	protoreflect.GroupKind:    {protowire.StartGroupType, ""},
}

// signed is the value of a whole number or an enum. An unsigned number past the largest int64 comes out negative.
func (f *field) signed(word uint64) int64 {
	switch f.kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		return int64(int32(word))
	case protoreflect.Uint32Kind:
		return int64(uint32(word))
	case protoreflect.Sint32Kind:
		return protowire.DecodeZigZag(uint64(uint32(word)))
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag(word)
	}
	return int64(word)
}

// enumName is the name of an enum's value, or its number if the schema has no name for it.
func (f *field) enumName(word uint64) string {
	if name, ok := f.enum[int32(word)]; ok {
		return name
	}
	return strconv.Itoa(int(int32(word)))
}
