// Package awskeys finds the keys that sign requests to S3 and to a catalog, and renews them before they expire.
//
//   - keys.go has the renewal, for keys from any source.
//   - environment.go has the sources that the process's environment names, and machine.go the machine's role.
//   - profile.go reads the region and the endpoint, and notices when the profile's files change.
package awskeys

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

const (
	// AssumedLife is how long keys that may be temporary count as good if their source does not say. No keys from STS last less.
	AssumedLife = 15 * time.Minute

	// fetchTimeout bounds a fetch that the caller has to wait for.
	fetchTimeout = time.Minute
	// renewalTimeout bounds a fetch while the keys at hand are still good, since requests wait for it too.
	renewalTimeout = 5 * time.Second
)

// Keys are access keys that may expire. They are renewed halfway through their life, and stay in use if that fails.
// Any number of goroutines may use them at once.
type Keys struct {
	fetch aws.CredentialsProviderFunc
	// outdated, if set, reports whether the source has changed since the last fetch. It is called under mu, like fetch.
	outdated func() bool

	// mu guards the fields below, and lets one caller fetch the next keys.
	mu      sync.Mutex
	current aws.Credentials
	// renewAt is zero for keys that do not expire.
	renewAt time.Time
}

// New returns keys that are fetched when they are first needed. Each call of fetch must ask the source anew.
func New(fetch aws.CredentialsProviderFunc) *Keys { return &Keys{fetch: fetch} }

// StartingWith is New for a caller that has just fetched the first keys itself.
func StartingWith(first aws.Credentials, fetch aws.CredentialsProviderFunc) *Keys {
	k := &Keys{fetch: fetch, current: first}
	k.planRenewal()
	return k
}

// Error is in the chain of an error that arose in getting keys, and not in the request that needed them.
type Error struct{ error }

func (e *Error) Unwrap() error { return e.error }

// Get returns keys to sign a request with now.
func (k *Keys) Get(ctx context.Context) (aws.Credentials, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.due() {
		return k.current, nil
	}

	timeout := fetchTimeout
	if k.usable() {
		timeout = renewalTimeout
	}
	if k.usable() && k.current.CanExpire {
		timeout = min(timeout, time.Until(k.current.Expires)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	next, err := k.fetch(ctx)

	switch {
	case err == nil:
		k.current = next
	case k.usable():
		// The keys at hand serve until the next try.
	case k.current.HasKeys() && errors.Is(err, errSourceFailed):
		// A source that has worked before may work again.
		return aws.Credentials{}, &Error{fault.New(fault.Retryable, err, fault.Hint(err))}
	default:
		return aws.Credentials{}, &Error{err}
	}
	k.planRenewal()
	return k.current, nil
}

func (k *Keys) planRenewal() {
	k.renewAt = time.Time{}
	if k.current.CanExpire {
		// A source may hand out the same keys until they expire, and is then not asked for every request.
		k.renewAt = time.Now().Add(max(time.Until(k.current.Expires)/2, 100*time.Millisecond))
	}
}

func (k *Keys) due() bool {
	if !k.current.HasKeys() || k.outdated != nil && k.outdated() {
		return true
	}
	return k.current.CanExpire && !time.Now().Before(k.renewAt)
}

func (k *Keys) usable() bool { return k.current.HasKeys() && !k.current.Expired() }

// Refused notes that a server did not take the keys. If they are temporary, the next Get fetches new ones,
// and Refused returns true.
func (k *Keys) Refused() (renewable bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.current.CanExpire {
		return false
	}
	k.current.Expires = time.Time{}
	k.renewAt = time.Time{}
	return true
}
