package audit

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhatALaterCommitWentBackForIsNotMissing(t *testing.T) {
	for _, eventsEach := range []int{1, 5} {
		f := newFixture(t)
		f.publish(eventsEach, bare+".0", bare+".1", bare+".1", bare+".0")
		// Shard 0's commit does not say that it left shard 1's messages, which still waited at the upgrade.
		f.commit(taking{first: 1, last: 4, events: int64(2 * eventsEach), filters: []string{bare + ".0"}})
		f.commit(taking{first: 2, last: 3, messages: 2, shard: 1, filters: []string{bare + ".1"}})
		require.Equal(t, "4 held, 0 missing; 1-4 unjudged", f.audit())
	}
}

func TestALossBesideWhatALaterCommitWentBackForIsMissing(t *testing.T) {
	f := newFixture(t)
	f.publish(1, bare+".0", bare+".1", bare+".0", bare+".0")
	f.commit(taking{first: 1, last: 4, events: 2, filters: []string{bare + ".0"}})
	f.commit(taking{first: 2, last: 2, messages: 1, shard: 1, filters: []string{bare + ".1"}})
	require.Equal(t, "4 held, 1 missing; 1-4 lacks 1", f.audit())
}

func TestCommitsThatWentBackOverEachOtherAreJudgedTogether(t *testing.T) {
	f := newFixture(t)
	f.publish(1, bare+".a", bare+".b", bare+".a", bare+".c", bare+".b")
	f.commit(taking{first: 1, last: 3, events: 2, filters: []string{bare + ".a"}})
	f.commit(taking{first: 2, last: 5, events: 2, filters: []string{bare + ".b"}})
	f.commit(taking{first: 4, last: 4, messages: 1, filters: []string{bare + ".c"}})
	require.Equal(t, "5 held, 0 missing; 1-3 unjudged", f.audit())
}
