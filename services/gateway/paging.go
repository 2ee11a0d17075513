package gateway

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// existsFunc tells whether a name that has a folder or a record still stands for something.
type existsFunc func(ctx context.Context, name string) (bool, error)

// pageOf returns those of the sorted names that exist and that the request asks for, and the token for
// the rest, or nil. A token is the last name of its page, so it holds while names come and go.
func pageOf(r *http.Request, names []string, exists existsFunc) (found []string, next *string, err error) {
	const checksAtOnce = 16
	size, err := pageSize(r, len(names))
	if err != nil {
		return nil, nil, err
	}
	token := r.URL.Query().Get("pageToken")
	names = slices.DeleteFunc(names, func(name string) bool { return name <= token })

	for chunk := range slices.Chunk(names, checksAtOnce) {
		existing, err := keepExisting(r.Context(), chunk, exists)
		if err != nil {
			return nil, nil, err
		}
		found = append(found, existing...)
		// One name more than the page holds shows that there is a next page.
		if len(found) > size {
			return found[:size], &found[size-1], nil
		}
	}
	return found, nil, nil
}

// pageSize returns how many names a request asks for. One that knows nothing of pages gets all.
func pageSize(r *http.Request, all int) (int, error) {
	const defaultSize = 1000
	query := r.URL.Query()
	switch {
	case query.Has("pageSize"):
		// By the specification a size counts only beside a token, but some clients send none at first.
		size, err := strconv.Atoi(query.Get("pageSize"))
		if err != nil || size < 1 {
			return 0, badRequest("pageSize takes a number from 1")
		}
		return size, nil
	case query.Has("pageToken"):
		return defaultSize, nil
	}
	return all, nil
}

// keepExisting checks all the names at once, and returns those that exist, in order.
func keepExisting(ctx context.Context, names []string, exists existsFunc) ([]string, error) {
	found := make([]bool, len(names))
	checks, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		checks.Go(func() (err error) {
			found[i], err = exists(ctx, name)
			return err
		})
	}
	if err := checks.Wait(); err != nil {
		return nil, err
	}

	var existing []string
	for i, name := range names {
		if found[i] {
			existing = append(existing, name)
		}
	}
	return existing, nil
}
