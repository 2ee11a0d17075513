package pipeline

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
)

// tooHeavyEvent is small, and its row has hundreds of millions of cells.
func tooHeavyEvent() string {
	var wide []string
	for i := range 900 {
		wide = append(wide, fmt.Sprintf(`"k%d":1`, i))
	}
	return `{"l":[{` + strings.Join(wide, ",") + "}" + strings.Repeat(",{}", 340_000) + "]}"
}

// sectionOf routes each event as a message of its own, with the sequences from 1 on.
func sectionOf(t *testing.T, events ...string) *decode.Message {
	var section parcel.Section
	for i, event := range events {
		origin := parcel.Origin{Sequence: uint64(i + 1), Form: `{"stage":"row","routed":true}`}
		section.Add(&origin, func(body []byte) []byte { return append(body, event...) })
	}
	body, err := parcel.Unpack(parcel.FileOf(&section).Data, 0)
	require.NoError(t, err)
	return &decode.Message{Body: body, Form: decode.SectionForm, FromWarehouse: true}
}

func requireOnlyTheSecondRejected(t *testing.T, sealed decode.Batch) {
	require.EqualValues(t, 2, sealed.Rows.Events)
	require.Len(t, sealed.Rejects, 1)
	require.EqualValues(t, 2, sealed.Rejects[0].Sequence)
	require.Equal(t, tooHeavyEvent(), string(sealed.Rejects[0].Body))
	require.Contains(t, sealed.Rejects[0].Reason, "raise --memory")
}

func TestARoutedEventThatIsTooHeavyTakesNoOtherWithIt(t *testing.T) {
	d := newBareStages(t, bareOptions{}).decoding
	d.open = &batch{}
	defer d.dropOpen()
	require.NoError(t, d.decodeMessage(t.Context(), sectionOf(t, `{"id":1}`, tooHeavyEvent(), `{"id":3}`), nil))
	requireOnlyTheSecondRejected(t, d.decoder.Seal())
}

func TestARehearsalRejectsWhatIsTooHeavy(t *testing.T) {
	s := settingstest.Resolve(t, "").Table
	head := catalog.NewTable(nil, catalog.Identity{Name: "a.b"}, catalog.NewMetadata(""))
	r, err := Rehearse(t.Context(), head, s, s.Decoding())
	require.NoError(t, err)
	for i, event := range []string{`{"id":1}`, tooHeavyEvent(), `{"id":3}`} {
		require.NoError(t, r.Decode(t.Context(), &decode.Message{Sequence: uint64(i + 1), Body: []byte(event)}))
	}
	sealed, err := r.Seal()
	require.NoError(t, err)
	requireOnlyTheSecondRejected(t, sealed)
}
