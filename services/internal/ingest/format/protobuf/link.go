package protobuf

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// linked is a descriptor set in which messages can be looked up.
type linked struct {
	files *protoregistry.Files
	// main is the last file, which the others are there for.
	main protoreflect.FileDescriptor
}

// link reads what Compile or Complete has made.
func link(data []byte) (*linked, error) {
	if len(data) == 0 {
		return nil, errors.New("there is no schema")
	}
	var set descriptorpb.FileDescriptorSet
	// With no extensions known, custom options stay bytes.
	options := proto.UnmarshalOptions{Resolver: new(protoregistry.Types)}
	if err := options.Unmarshal(data, &set); err != nil || len(set.GetFile()) == 0 {
		return nil, errors.New("the schema is no descriptor set")
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, err
	}
	main, err := files.FindFileByPath(set.GetFile()[len(set.GetFile())-1].GetName())
	return &linked{files, main}, err
}

// ErrNoName means that a schema has several messages, and that none was named.
var ErrNoName = errors.New("no message is named")

// byName finds a message by its full name. With no name, the main file must have exactly one, and the others be its imports.
func (l *linked) byName(name string) (protoreflect.MessageDescriptor, error) {
	if name == "" && l.hasSeveralMains() {
		return nil, fmt.Errorf("%w, and the schema was made of several files", ErrNoName)
	}
	if name == "" && l.main.Messages().Len() == 1 {
		return l.main.Messages().Get(0), nil
	}
	if name == "" {
		return nil, fmt.Errorf("%w, and the schema has %s", ErrNoName, l.someMessages())
	}
	found, _ := l.files.FindDescriptorByName(protoreflect.FullName(strings.TrimPrefix(name, ".")))
	message, ok := found.(protoreflect.MessageDescriptor)
	if !ok {
		return nil, fmt.Errorf("the schema has no message %s; it has %s", name, l.someMessages())
	}
	return message, nil
}

// hasSeveralMains reports whether the set has files that the last one does not need, as that of a whole folder does.
func (l *linked) hasSeveralMains() bool {
	var needed descriptorSet
	needed.add(l.main)
	return len(needed.files) < l.files.NumFiles()
}

// someMessages lists the main file's first messages, for an error.
func (l *linked) someMessages() string {
	const most = 10
	messages := l.main.Messages()
	if messages.Len() == 0 {
		return "none in " + l.main.Path()
	}
	var names []string
	for i := range min(messages.Len(), most) {
		names = append(names, string(messages.Get(i).FullName()))
	}
	if messages.Len() > most {
		names = append(names, "and more")
	}
	return strings.Join(names, ", ")
}

// byIndexes finds a message by its place in the main file, and then in each message around it.
func (l *linked) byIndexes(indexes []int) (message protoreflect.MessageDescriptor, err error) {
	messages := l.main.Messages()
	for _, index := range indexes {
		if index < 0 || index >= messages.Len() {
			return nil, fmt.Errorf("it has no message with the indexes %v", indexes)
		}
		message = messages.Get(index)
		messages = message.Messages()
	}
	return message, nil
}
