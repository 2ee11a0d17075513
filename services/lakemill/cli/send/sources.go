package send

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// standardInput is the path that stands for it.
const standardInput = "-"

// source is one file to publish.
type source struct {
	// name is what messages call it.
	name string
	// address is its absolute path or its URL. It is "" for a pipe, which can be read only once.
	address string
	size    int64
	open    func(context.Context) (io.ReadCloser, error)
}

// findSources returns the files that an argument names. Those of a folder are in the order of their paths.
func findSources(ctx context.Context, a *access.Flags, argument string) ([]source, error) {
	if argument == standardInput {
		open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(os.Stdin), nil }
		return []source{{name: "standard input", open: open}}, nil
	}
	if strings.HasPrefix(argument, "s3://") || strings.HasPrefix(argument, "s3a://") {
		return findOnS3(ctx, a, argument)
	}
	info, err := os.Stat(argument)
	if err != nil {
		return nil, unreadable(argument, err)
	}
	if info.IsDir() {
		return findInFolder(argument)
	}
	file, err := localFile(argument, info)
	return []source{file}, err
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return command.Usagef("%s is not a file that can be read: %v; nothing was sent", name, err)
}

// localFile makes sure that a regular file can be opened. To open a pipe would disturb its writer.
func localFile(name string, info fs.FileInfo) (source, error) {
	s := source{name: name, size: info.Size(), open: func(context.Context) (io.ReadCloser, error) { return os.Open(name) }}
	if !info.Mode().IsRegular() {
		return s, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return s, unreadable(name, err)
	}
	defer file.Close()
	s.address, err = filepath.Abs(name)
	return s, err
}

func findInFolder(folder string) ([]source, error) {
	var found selection
	err := fs.WalkDir(os.DirFS(folder), ".", func(relative string, entry fs.DirEntry, err error) error {
		name := filepath.Join(folder, relative)
		if err != nil {
			return unreadable(name, err)
		}
		skipped := relative != "." && found.skips(relative)
		if skipped && entry.IsDir() {
			return fs.SkipDir
		}
		if skipped || entry.IsDir() {
			return nil
		}
		info, err := os.Stat(name)
		if err != nil {
			return unreadable(name, err)
		}
		if !info.Mode().IsRegular() {
			terminal.Warn(name + ": skipped, since it is no regular file; name it by itself to publish it")
			return nil
		}
		file, err := localFile(name, info)
		found.add(file)
		return err
	})
	if err != nil {
		return nil, err
	}
	return found.result(folder)
}

// selection gathers the files of a folder or a prefix.
type selection struct {
	files []source
	// empty counts the files that have no content.
	empty int
	// skipped are the paths of the hidden files and folders.
	skipped []string
}

// skips reports whether a path below the folder is hidden, and notes it if so.
func (s *selection) skips(relative string) bool {
	if !isHidden(relative) {
		return false
	}
	s.skipped = append(s.skipped, relative)
	return true
}

// add leaves out an empty file, which --raw would send as an empty message.
func (s *selection) add(file source) {
	if file.size == 0 {
		s.empty++
		return
	}
	s.files = append(s.files, file)
}

func (s *selection) result(folder string) ([]source, error) {
	const mostNamed = 3
	if len(s.skipped) > 0 {
		named := strings.Join(s.skipped[:min(len(s.skipped), mostNamed)], ", ")
		terminal.Warn(fmt.Sprintf("%s: skipped %s, such as %s", folder, terminal.Counted(int64(len(s.skipped)), "hidden name"), named))
	}
	if len(s.files)+s.empty == 0 {
		return nil, command.Usagef("%s has no file to publish", folder)
	}
	slices.SortFunc(s.files, func(a, b source) int { return strings.Compare(a.name, b.name) })
	return s.files, nil
}

// isHidden reports whether a path is of something that programs leave beside data, or lies inside such a folder. As in
// Spark, a name that begins with an underscore is hidden unless it is a partition's, such as _day=1.
func isHidden(relative string) bool {
	for part := range strings.SplitSeq(relative, "/") {
		if strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_") && !strings.Contains(part, "=") {
			return true
		}
	}
	name := strings.ToLower(path.Base(relative))
	return name == "thumbs.db" || name == "desktop.ini" || strings.HasPrefix(name, "~$") || strings.HasSuffix(name, "_$folder$")
}
