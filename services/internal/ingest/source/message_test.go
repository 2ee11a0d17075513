package source

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryFormOfAReplySubjectGivesTheSameDelivery(t *testing.T) {
	want := delivery{sequence: 42, consumerSequence: 7, nanos: 1700000000000000000, pending: 3}
	for _, reply := range []string{
		"$JS.ACK.SHOP.reader.1.42.7.1700000000000000000.3",
		"$JS.ACK.hub.account.SHOP.reader.1.42.7.1700000000000000000.3",
		"$JS.ACK.hub.account.SHOP.reader.1.42.7.1700000000000000000.3.token.more",
	} {
		got, ok := parseDelivery(reply)
		require.True(t, ok, reply)
		require.Equal(t, want, got, reply)
	}
	_, ok := parseDelivery("_INBOX.reply")
	require.False(t, ok)
}
