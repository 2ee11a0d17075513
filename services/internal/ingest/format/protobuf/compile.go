package protobuf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Source is the text of a .proto file. Place is how an error names the file.
type Source struct{ Place, Text string }

// Finder returns the file that an import names, or an error that is fs.ErrNotExist.
type Finder func(name string) (Source, error)

// Compile makes a descriptor set of the named file, which comes last in it, and of all that the file imports.
// An error in a file starts with its place, line and column.
func Compile(name string, find Finder) ([]byte, error) {
	resolver := &resolver{find: find, places: map[string]string{}}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver), MaxParallelism: 1}
	compiled, err := compiler.Compile(context.Background(), name)
	if located, ok := errors.AsType[reporter.ErrorWithPos](err); ok {
		at := located.GetPosition()
		return nil, fmt.Errorf("%s:%d:%d: %w", resolver.placeOf(at.Filename), at.Line, at.Col, located.Unwrap())
	}
	if err != nil {
		return nil, err
	}
	var set descriptorSet
	set.add(compiled[0])
	return set.marshal()
}

// Complete checks a descriptor set as protoc and buf write it, and adds the built-in files that it imports and lacks.
func Complete(data []byte) ([]byte, error) {
	var given descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(data, &given); err != nil || len(given.GetFile()) == 0 {
		return nil, errors.New("it is no descriptor set; the name of a schema in text must end in .proto or .avsc")
	}
	byName := map[string]*descriptorpb.FileDescriptorProto{}
	var names []string
	for _, file := range given.GetFile() {
		if byName[file.GetName()] == nil {
			names = append(names, file.GetName())
		}
		byName[file.GetName()] = file
	}
	resolver := protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		if file := byName[name]; file != nil {
			return protocompile.SearchResult{Proto: file}, nil
		}
		if found, ok := builtIn(name); ok {
			return found, nil
		}
		return protocompile.SearchResult{}, fmt.Errorf("the set lacks %s; make it with protoc's --include_imports", name)
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver), MaxParallelism: 1}
	compiled, err := compiler.Compile(context.Background(), names...)
	if err != nil {
		return nil, err
	}
	var set descriptorSet
	for _, file := range compiled {
		set.add(file)
	}
	return set.marshal()
}

// resolver gives the compiler a Finder's files, and else the built-in ones.
type resolver struct {
	find Finder
	// mu guards places, and makes the calls of find one at a time.
	mu     sync.Mutex
	places map[string]string
}

func (r *resolver) FindFileByPath(name string) (protocompile.SearchResult, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	source, err := r.find(name)
	if err == nil {
		r.places[name] = source.Place
		return protocompile.SearchResult{Source: strings.NewReader(source.Text)}, nil
	}
	if found, ok := builtIn(name); ok && errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	return protocompile.SearchResult{}, err
}

func (r *resolver) placeOf(name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.places[name], name)
}

// descriptorSet gathers files, each after those that it imports.
type descriptorSet struct {
	files []*descriptorpb.FileDescriptorProto
	added map[string]bool
}

func (s *descriptorSet) add(file protoreflect.FileDescriptor) {
	if s.added[file.Path()] {
		return
	}
	if s.added == nil {
		s.added = map[string]bool{}
	}
	s.added[file.Path()] = true
	for i := range file.Imports().Len() {
		s.add(file.Imports().Get(i).FileDescriptor)
	}
	described := protodesc.ToFileDescriptorProto(file)
	described.SourceCodeInfo = nil // so that a changed comment is no new schema
	s.files = append(s.files, described)
}

// marshal refuses a set that link would.
func (s *descriptorSet) marshal() ([]byte, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(&descriptorpb.FileDescriptorSet{File: s.files})
	if err != nil {
		return nil, err
	}
	_, err = link(data)
	return data, err
}
