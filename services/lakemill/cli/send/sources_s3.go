package send

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/command"
)

// s3ReadBytes is how much of an object one request fetches.
const s3ReadBytes = 8 << 20

// findOnS3 takes a URL as one object if there is such, else as a folder, and else as the start of keys.
func findOnS3(ctx context.Context, a *access.Flags, url string) ([]source, error) {
	_, rest, _ := strings.Cut(url, "://")
	bucketName, key, _ := strings.Cut(rest, "/")
	bucket, err := a.Bucket(bucketName)
	if errors.Is(err, store.ErrBadLocation) {
		cause := strings.TrimPrefix(err.Error(), store.ErrBadLocation.Error()+": ")
		err = fault.New(fault.Permanent, command.Usagef("cannot read %s: %s", url, cause), fault.Hint(err))
	}
	if err != nil {
		return nil, ofSource(url, err)
	}

	isFolder := key == "" || strings.HasSuffix(key, "/")
	prefixes := []string{key}
	if !isFolder {
		// Keys that may only list and read a folder can be refused this, so the listing has the last word.
		if object, err := bucket.Stat(ctx, key); err == nil {
			object.Key = key
			return []source{s3File(bucket, object)}, nil
		}
		prefixes = []string{key + "/", key}
	}
	for _, prefix := range prefixes {
		objects, err := bucket.List(ctx, prefix)
		if err != nil {
			return nil, ofSource(url, err)
		}
		if len(objects) > 0 {
			return selectObjects(bucket, url, prefix, objects)
		}
	}
	return nil, command.Usagef("%s has no file to publish", url)
}

func selectObjects(bucket store.Reader, url, prefix string, objects []store.Object) ([]source, error) {
	folder := prefix[:strings.LastIndex(prefix, "/")+1]
	var found selection
	for _, object := range objects {
		if !strings.HasSuffix(object.Key, "/") && !found.skips(strings.TrimPrefix(object.Key, folder)) {
			found.add(s3File(bucket, object))
		}
	}
	return found.result(url)
}

// ofSource replaces a hint of the store's that is meant for a warehouse.
func ofSource(url string, err error) error {
	if hint := fault.Hint(err); strings.Contains(hint, "--warehouse") || strings.Contains(hint, "write") {
		return fault.New(fault.ClassOf(err), err, "check "+url+", and that these keys may list and read it")
	}
	return err
}

func s3File(bucket store.Reader, object store.Object) source {
	url := bucket.URL(object.Key)
	open := func(ctx context.Context) (io.ReadCloser, error) {
		parts := unchangedObject{ctx: ctx, bucket: bucket, listed: object}
		return io.NopCloser(bufio.NewReaderSize(io.NewSectionReader(parts, 0, object.Size), int(min(object.Size, s3ReadBytes)))), nil
	}
	return source{name: url, address: url, size: object.Size, open: open}
}

// unchangedObject reads an object in parts. It fails if that was replaced after the listing, since the parts would not fit.
type unchangedObject struct {
	ctx    context.Context
	bucket store.Reader
	listed store.Object
}

func (o unchangedObject) ReadAt(p []byte, offset int64) (int, error) {
	url := o.bucket.URL(o.listed.Key)
	readErr := o.bucket.ReadAt(o.ctx, o.listed.Key, p, offset)
	now, statErr := o.bucket.Stat(o.ctx, o.listed.Key)
	if statErr == nil && now.Tag != o.listed.Tag {
		return 0, errors.New("it was replaced while it was being published")
	}
	if readErr != nil {
		return 0, ofSource(url, readErr)
	}
	if statErr != nil {
		return 0, ofSource(url, statErr)
	}
	return len(p), nil
}
