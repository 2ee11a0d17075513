package store

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// S3 is a warehouse under a prefix of a bucket.
type S3 struct {
	client    *minio.Client
	transport *http.Transport
	keys      *awskeys.Keys
	// vended is set if the keys come from a catalog.
	vended bool

	bucket string
	prefix string // empty, or ends in a slash
	region string
}

// isDirectoryBucket reports whether the bucket is of S3 Express One Zone, by the suffix that AWS reserves for those.
func (s *S3) isDirectoryBucket() bool { return strings.HasSuffix(s.bucket, "--x-s3") }

// limit bounds one request, so that a reply that never comes cannot stall a table. It allows for
// 1 MiB a second.
func limit(ctx context.Context, size int64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, 30*time.Second+time.Duration(size>>20)*time.Second)
}

// URL implements Reader.
func (s *S3) URL(key string) string {
	return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix+key, "/")
}

func (s *S3) ensureBucket(ctx context.Context) error {
	ctx, cancel := limit(ctx, 0)
	defer cancel()
	// A listing, unlike HEAD, comes back with a body that says what is wrong with the keys.
	var err error
	firstProbe := minio.ListObjectsOptions{Prefix: s.prefix + "_lakemill/probe/", MaxKeys: 1}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, firstProbe) {
		err = object.Err
		break
	}
	if minio.ToErrorResponse(err).Code == minio.NoSuchBucket {
		err = s.client.MakeBucket(ctx, s.bucket, minio.MakeBucketOptions{Region: s.region})
		if minio.ToErrorResponse(err).Code == minio.BucketAlreadyOwnedByYou {
			return nil
		}
	}
	return s.classify("open", "", err)
}

// Get implements Reader.
func (s *S3) Get(ctx context.Context, key string) ([]byte, Object, error) {
	if err := checkKey(key); err != nil {
		return nil, Object{}, err
	}
	ctx, cancel := limit(ctx, 64<<20)
	defer cancel()
	body, info, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+key, minio.GetObjectOptions{})
	if err != nil {
		return nil, Object{}, s.classify("read", key, err)
	}
	defer body.Close()
	data := bytes.NewBuffer(make([]byte, 0, max(info.Size, 0)+bytes.MinRead))
	_, err = data.ReadFrom(body)
	return data.Bytes(), s.describe(info), s.classify("read", key, err)
}

// ReadAt implements Reader.
func (s *S3) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	if err := checkKey(key); err != nil {
		return err
	}
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+int64(len(p))-1); err != nil {
		return err
	}
	ctx, cancel := limit(ctx, int64(len(p)))
	defer cancel()
	body, info, _, err := minio.Core{Client: s.client}.GetObject(ctx, s.bucket, s.prefix+key, options)
	if err != nil {
		return s.classify("read", key, err)
	}
	defer body.Close()
	if info.Size >= 0 && info.Size < int64(len(p)) {
		return tooShort(s.URL(key))
	}
	_, err = io.ReadFull(body, p)
	return s.classify("read", key, err)
}

func (s *S3) presign(ctx context.Context, key string, lasts time.Duration) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	signed, err := s.client.PresignedGetObject(ctx, s.bucket, s.prefix+key, min(lasts, 7*24*time.Hour), nil)
	if err != nil {
		return "", err
	}
	return signed.String(), nil
}

// Stat implements Reader.
func (s *S3) Stat(ctx context.Context, key string) (Object, error) {
	if err := checkKey(key); err != nil {
		return Object{}, err
	}
	ctx, cancel := limit(ctx, 0)
	defer cancel()
	info, err := s.client.StatObject(ctx, s.bucket, s.prefix+key, minio.StatObjectOptions{})
	return s.describe(info), s.classify("look up", key, err)
}

func (s *S3) describe(info minio.ObjectInfo) Object {
	return Object{strings.TrimPrefix(info.Key, s.prefix), info.Size, info.LastModified, strings.Trim(info.ETag, `"`)}
}

func (s *S3) list(ctx context.Context, prefix string, recursive bool) ([]Object, error) {
	if err := checkKey(prefix); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var objects []Object
	wanted := s.prefix + prefix
	options := minio.ListObjectsOptions{Prefix: wanted, Recursive: recursive}
	if s.isDirectoryBucket() {
		// Such a bucket lists only whole folders.
		options.Prefix = wanted[:strings.LastIndex(wanted, "/")+1]
	}
	for info := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if info.Err != nil {
			return nil, s.classify("list", prefix, info.Err)
		}
		if strings.HasPrefix(info.Key, wanted) {
			objects = append(objects, s.describe(info))
		}
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	// The iterator ends without an error when its context does, and half a listing must not pass
	// for a whole one.
	return objects, s.classify("list", prefix, ctx.Err())
}

// List implements Reader.
func (s *S3) List(ctx context.Context, prefix string) ([]Object, error) {
	return s.list(ctx, prefix, true)
}

// Folders implements Reader.
func (s *S3) Folders(ctx context.Context, folder string) ([]string, error) {
	objects, err := s.list(ctx, folder, false)
	var names []string
	for _, object := range objects {
		if name, ok := strings.CutSuffix(strings.TrimPrefix(object.Key, folder), "/"); ok {
			names = append(names, name)
		}
	}
	return names, err
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, key string, body *io.SectionReader) error {
	const largestSinglePut = 5 << 30
	_, err := s.put(ctx, key, body, minio.PutObjectOptions{DisableMultipart: body.Size() < largestSinglePut})
	return err
}

// Create implements Store. The condition is atomic only for a PUT in one part.
func (s *S3) Create(ctx context.Context, key string, data []byte) (string, error) {
	options := minio.PutObjectOptions{DisableMultipart: true}
	options.SetMatchETagExcept("*")
	// minio-go repeats a request by itself, and returns only the last answer.
	var requests atomic.Int32
	counted := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { requests.Add(1) }})
	tag, err := s.put(counted, key, Bytes(data), options)
	if requests.Load() > 1 && fault.ClassOf(err) == fault.Permanent {
		// The refusal says nothing of the earlier requests, one of which may still be on its way.
		return "", fault.New(fault.Unknown, err, fault.Hint(err))
	}
	return tag, err
}

func (s *S3) put(ctx context.Context, key string, body *io.SectionReader, options minio.PutObjectOptions) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	ctx, cancel := limit(ctx, body.Size())
	defer cancel()
	// A bucket under Object Lock takes no PUT without a checksum. A directory bucket has no such lock, and no MD5.
	options.SendContentMd5 = !s.isDirectoryBucket()
	if s.client.EndpointURL().Scheme == "http" {
		// With no TLS to guard the body, a signed MD5 does. Signing each chunk costs both sides far more.
		options.DisableContentSha256 = options.SendContentMd5
	}
	info, err := s.client.PutObject(ctx, s.bucket, s.prefix+key, io.NewSectionReader(body, 0, body.Size()), body.Size(), options)
	return strings.Trim(info.ETag, `"`), s.classify("write", key, err)
}

// Delete implements Store.
func (s *S3) Delete(ctx context.Context, key string) error {
	countDelete(ctx)
	if err := checkKey(key); err != nil {
		return err
	}
	ctx, cancel := limit(ctx, 0)
	defer cancel()
	return s.classify("delete", key, s.client.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{}))
}

// Endpoint is the store's address and region.
func (s *S3) Endpoint() (url, region string) { return s.client.EndpointURL().String(), s.region }
