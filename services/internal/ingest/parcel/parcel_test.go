package parcel

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func describe(origin *Origin, event string) string {
	return fmt.Sprintf("%s %q %d %d %q %q %s", origin.Subject, origin.Header, origin.Sequence, origin.Time.UnixNano(),
		origin.Form, origin.Refusal, event)
}

func readShare(t *testing.T, share *Share) (read []string) {
	for _, file := range share.Files() {
		for index := range file.Sections {
			section, err := Unpack(file.Data, index)
			require.NoError(t, err)
			before := len(read)
			err = Entries(section, func(e *Entry) error {
				for event := range strings.SplitSeq(string(e.Body), "\n") {
					read = append(read, describe(&e.Origin, event))
				}
				return nil
			})
			require.NoError(t, err)
			require.LessOrEqual(t, len(read)-before, sectionEvents)
		}
	}
	return read
}

func TestALoadHasExactlyTheEventsOfTheMessagesThatWereKept(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var load Load
		want := map[events.Table][]string{}
		var count int64
		for sequence := range uint64(12) {
			added := map[events.Table][]string{}
			origin := Origin{Subject: fmt.Sprint("s", random.IntN(2)), Sequence: sequence, Time: time.Unix(0, int64(sequence))}
			if random.IntN(3) == 0 {
				origin.Header = nats.Header{"h\xff": {"a", "\xfe"}}
			}
			for i := range random.IntN(3) * random.IntN(1500) {
				table := events.Table(fmt.Sprint("a.t", random.IntN(1+int(sequence)/3)))
				origin.Form = []string{"", "f"}[random.IntN(20)/19]
				origin.Refusal = []string{"", "no"}[random.IntN(20)/19]
				event := fmt.Sprintf(`{"i":%d}`, i)
				load.Add(table, &origin, func(out []byte) []byte { return append(out, event...) })
				added[table] = append(added[table], describe(&origin, event))
			}
			if random.IntN(3) == 0 {
				load.Discard()
				continue
			}
			load.Keep()
			for table, described := range added {
				want[table] = append(want[table], described...)
				count += int64(len(described))
			}
		}

		got := map[events.Table][]string{}
		for _, share := range load.Shares {
			got[share.Table] = readShare(t, share)
		}
		require.Equal(t, want, got, "seed %d", seed)
		require.Equal(t, count, load.Events)
	}
}

func sample() *Section {
	var section Section
	origin := &Origin{Subject: "s", Header: nats.Header{"a": {"b"}}}
	section.Add(origin, func(out []byte) []byte { return append(out, `{"id":1}`...) })
	return &section
}

func TestEachDamageToAFileIsNoticed(t *testing.T) {
	file := FileOf(sample()).Data
	for at := range file {
		_, err := Unpack(file[:at], 0)
		require.Error(t, err, "cut at %d", at)
		file[at] ^= 0x10
		_, err = Unpack(file, 0)
		require.Error(t, err, "changed at %d", at)
		file[at] ^= 0x10
	}
	_, err := Unpack(file, 1)
	require.Error(t, err)
}

func FuzzEntries(f *testing.F) {
	f.Add(sample().data)
	f.Fuzz(func(t *testing.T, section []byte) {
		size := 0
		_ = Entries(section, func(e *Entry) error {
			size += len(e.Body)
			return nil
		})
		require.LessOrEqual(t, size, len(section))
	})
}

func TestANoticeIsOnlyForItsOwnTableAndParcel(t *testing.T) {
	name := Name{Write: "writer0-1-77-", Previous: "writer0-0-5-", Table: "gh.push", Chain: "ABC234", After: 3, Last: 6}
	notices := Notices("gh.all", name, 4)
	require.Len(t, notices, 2)
	parsed, err := ParseNotice("gh.push", notices[1].Message())
	require.NoError(t, err)
	require.Equal(t, Notice{Source: "gh.all", Parcel: name, After: 5}, parsed)
	require.EqualValues(t, 2, parsed.Index())

	_, err = ParseNotice("gh.other", notices[1].Message())
	require.ErrorIs(t, err, ErrWrongNotice)
	for _, value := range []string{"x", "gh.all " + name.String() + " 6", "../x " + name.String() + " 4", "gh.all v1.metadata.json 4"} {
		_, err = ParseNotice("gh.push", &nats.Msg{Header: nats.Header{Header: {value}}})
		require.ErrorIs(t, err, ErrWrongNotice, value)
	}

	name.Substitute = true
	require.Equal(t, []Notice{{Source: "gh.all", Parcel: name, After: 4}}, Notices("gh.all", name, 4))
}
