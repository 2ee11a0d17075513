package awskeys_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/awskeys"
)

// hourly gives keys that last an hour, and whose ids count up.
type hourly struct {
	issued int
	down   bool
}

func (h *hourly) fetch(context.Context) (aws.Credentials, error) {
	if h.down {
		return aws.Credentials{}, errors.New("down")
	}
	h.issued++
	return aws.Credentials{AccessKeyID: strconv.Itoa(h.issued), SecretAccessKey: "s", CanExpire: true, Expires: time.Now().Add(time.Hour)}, nil
}

func requireID(t *testing.T, keys *awskeys.Keys, want string) {
	t.Helper()
	got, err := keys.Get(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, got.AccessKeyID)
}

func TestKeysAreRenewedHalfwayAndOutlastAFailedRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &hourly{}
		keys := awskeys.New(source.fetch)
		requireID(t, keys, "1")
		time.Sleep(29 * time.Minute)
		requireID(t, keys, "1")
		time.Sleep(2 * time.Minute)
		requireID(t, keys, "2")

		source.down = true
		time.Sleep(59 * time.Minute)
		requireID(t, keys, "2")
		time.Sleep(2 * time.Minute)
		_, err := keys.Get(t.Context())
		require.ErrorContains(t, err, "down", "keys that have expired are not handed out")

		source.down = false
		requireID(t, keys, "3")
	})
}

func TestOnlyTemporaryKeysAreFetchedAgainAfterARefusal(t *testing.T) {
	keys := awskeys.New((&hourly{}).fetch)
	requireID(t, keys, "1")
	require.True(t, keys.Refused())
	requireID(t, keys, "2")

	lasting := awskeys.New(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "lasting", SecretAccessKey: "s"}, nil
	})
	requireID(t, lasting, "lasting")
	require.False(t, lasting.Refused())
}
