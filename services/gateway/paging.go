package gateway

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
)

// page returns those of the sorted names that exist and that the request asks for, and the token for
// the rest, or nil. A token is the last name of its page, so it holds while names come and go.
func page(r *http.Request, names []string, exists func(context.Context, string) (bool, error)) (found []string, next *string, err error) {
	query, size := r.URL.Query(), len(names)
	// By the specification a size counts only beside a token, but some clients send none at first.
	if query.Has("pageSize") {
		if size, err = strconv.Atoi(query.Get("pageSize")); err != nil || size < 1 {
			return nil, nil, badRequest("pageSize takes a number from 1")
		}
	} else if query.Has("pageToken") {
		size = 1000
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name <= query.Get("pageToken") })
	// One more than the page tells whether there is a next.
	for len(names) > 0 && len(found) <= size {
		chunk := names[:min(len(names), 16)]
		there := make([]bool, len(chunk))
		looks, ctx := errgroup.WithContext(r.Context())
		for i, name := range chunk {
			looks.Go(func() (err error) { there[i], err = exists(ctx, name); return err })
		}
		if err := looks.Wait(); err != nil {
			return nil, nil, err
		}
		for i, name := range chunk {
			if there[i] {
				found = append(found, name)
			}
		}
		names = names[len(chunk):]
	}
	if len(found) > size {
		return found[:size], &found[size-1], nil
	}
	return found, nil, nil
}
