package store

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// classify gives an error of S3 its class and hint. verb says what was tried with the key.
func (s *S3) classify(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	response := minio.ToErrorResponse(err)
	err = fmt.Errorf("cannot %s %s: %w", verb, s.URL(key), withoutPeriod{err})
	if _, noKeys := errors.AsType[*awskeys.Error](err); noKeys {
		// The source of the keys has given the class and the hint.
		return err
	}
	if mayBeAboutKeys(response) && s.keys.Refused() {
		return s.classifyWithTemporaryKeys(response, err)
	}
	return s.classifyResponse(key, response, err)
}

// errKeysRenewed is in the chain of an error that may not recur, since the next request has new keys.
var errKeysRenewed = errors.New("the keys will be renewed")

// renewedError reads as its cause, and is also errKeysRenewed.
type renewedError struct{ error }

func (e renewedError) Unwrap() []error { return []error{e.error, errKeysRenewed} }

// isAboutKeys reports whether the store does not know the keys, or no longer.
func isAboutKeys(response minio.ErrorResponse) bool {
	return slices.Contains([]string{"ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "InvalidTokenId"}, response.Code)
}

// mayBeAboutKeys also takes in the bare statuses, since the answer to a HEAD has no code.
func mayBeAboutKeys(response minio.ErrorResponse) bool {
	return isAboutKeys(response) || response.StatusCode == http.StatusForbidden || response.Code == "400 Bad Request"
}

func (s *S3) classifyWithTemporaryKeys(response minio.ErrorResponse, err error) error {
	err = renewedError{err}
	switch {
	case isAboutKeys(response):
		return fault.New(fault.Retryable, err, "check that "+s.client.EndpointURL().String()+" knows the source of the temporary keys")
	case s.vended && response.Code == minio.AccessDenied:
		return fault.New(fault.Permanent, err, "have the catalog let lakemill write the table's data")
	}
	return s.classifyResponse("", response, err)
}

func (s *S3) classifyResponse(key string, response minio.ErrorResponse, err error) error {
	endpoint := s.client.EndpointURL().String()
	switch response.Code {
	case minio.NoSuchKey:
		return fmt.Errorf("%w: %s", ErrNotFound, s.URL(key))
	case minio.PreconditionFailed:
		return ErrExists
	case "InvalidRange":
		return tooShort(s.URL(key))
	case minio.NoSuchBucket:
		return fault.New(fault.Permanent, err, "check the bucket's name in --warehouse")
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId":
		return fault.New(fault.Permanent, err, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to keys that "+endpoint+" knows")
	case "AuthorizationHeaderMalformed", "InvalidRegion", "PermanentRedirect":
		return fault.New(fault.Permanent, err, "set AWS_REGION to the bucket's region")
	case "ExpiredToken", "RequestTimeout", "RequestTimeTooSkewed", "IncompleteBody", "BadDigest":
		return fault.New(fault.Retryable, err, "check this machine's clock, keys and network")
	}
	switch response.StatusCode {
	case http.StatusInsufficientStorage:
		return fault.New(fault.Retryable, err, "free some space on the store's disk")
	case http.StatusForbidden:
		return fault.New(fault.Permanent, err, "let these keys list, read, write and delete under "+s.URL(""))
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		return fault.New(fault.Permanent, err, "check that "+endpoint+" (AWS_ENDPOINT_URL) is the store's S3 port")
	}
	return fault.New(fault.Retryable, err, "check that the store at "+endpoint+" (AWS_ENDPOINT_URL) is up")
}

// withoutPeriod lets S3's full sentences be followed by a hint on the same line.
type withoutPeriod struct{ error }

func (e withoutPeriod) Error() string {
	return strings.TrimSuffix(strings.Join(strings.Fields(e.error.Error()), " "), ".")
}

func (e withoutPeriod) Unwrap() error { return e.error }
