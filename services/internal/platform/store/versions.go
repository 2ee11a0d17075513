package store

import "context"

// MayKeepVersions is false only if an object that is deleted or replaced is known to be gone from the store.
func MayKeepVersions(ctx context.Context, s Store) bool {
	switch s := s.(type) {
	case *Dir:
		return false
	case *S3:
		ctx, cancel := limit(ctx, 0)
		defer cancel()
		// A bucket whose versioning is suspended still has the versions from before.
		versioning, err := s.client.GetBucketVersioning(ctx, s.bucket)
		return err != nil || versioning.Status != ""
	}
	return true
}
