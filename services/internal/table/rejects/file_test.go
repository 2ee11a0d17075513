package rejects

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// brokenLines are the rejects of one message, and the size of that message.
func brokenLines(count int) (rejects []Reject, messageBytes int) {
	for i := range count {
		body := fmt.Appendf(nil, "x%d", i)
		messageBytes += len(body) + len("\n")
		rejects = append(rejects, Reject{
			Stream: "LAKEMILL_INGEST", Sequence: 7, Subject: "lakemill.ingest.a.b", Time: time.Unix(60, 0).UTC(),
			Headers: map[string][]string{"Nats-Msg-Id": {"an id"}}, Reason: "not JSON: unexpected 'x' at byte 0", Body: body,
		})
	}
	return rejects, messageBytes
}

func TestManyRejectsTakeNoMoreSpaceThanTheirMessage(t *testing.T) {
	want, messageBytes := brokenLines(5000)
	data, err := encodeFile(want)
	require.NoError(t, err)
	require.Less(t, len(data), messageBytes)

	var got []Reject
	require.NoError(t, File{data: data}.Each(func(r Reject) error {
		got = append(got, r)
		return nil
	}))
	require.Equal(t, want, got)

	cutOff := File{url: "the file", data: data[:len(data)-20]}
	require.ErrorContains(t, cutOff.Each(func(Reject) error { return nil }), "the file is damaged")
}

func TestAFewRejectsAreAPlainRecord(t *testing.T) {
	want, _ := brokenLines(20)
	data, err := encodeFile(want)
	require.NoError(t, err)
	var got []Reject
	require.NoError(t, store.DecodeRecord(data, "the file", &got))
	require.Equal(t, want, got)
}

func TestTheRejectsOfAMessageShareItsHeadersWhenTheyAreRead(t *testing.T) {
	const bodyField = `,"body":"`
	want, _ := brokenLines(1000)
	for i := 500; i < len(want); i++ {
		want[i].Sequence++
		want[i].Headers = map[string][]string{"a": {reasonField}, "body": {"x"}, "reason": {bodyField}}
	}
	want[600].Reason = reasonField + bodyField
	data, err := encodeFile(want)
	require.NoError(t, err)

	var got []Reject
	distinctHeaders := map[uintptr]bool{}
	require.NoError(t, File{data: data}.Each(func(r Reject) error {
		got = append(got, r)
		distinctHeaders[reflect.ValueOf(r.Headers).Pointer()] = true
		return nil
	}))
	require.Equal(t, want, got)
	require.Len(t, distinctHeaders, 2)
}
