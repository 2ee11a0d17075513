package retention

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPlan(t *testing.T) {
	for name, c := range map[string]struct {
		backlogs []backlog
		head     uint64
		singles  string
	}{
		"all can go": {
			backlogs: []backlog{{subject: "a", first: 1, keepFrom: 101}},
			head:     101,
		},
		"up to the first left": {
			backlogs: []backlog{{subject: "a", first: 1, keepFrom: 40}, {subject: "b", first: 2, keepFrom: 90}},
			head:     40,
		},
		"behind a stuck table": {
			backlogs: []backlog{
				{subject: "a", first: 5, keepFrom: 5, stuck: true},
				{subject: "b", first: 2, keepFrom: 90},
				{subject: "c", first: 50, keepFrom: 50},
			},
			head:    5,
			singles: "b",
		},
		"near a cap": {
			backlogs: []backlog{{subject: "a", first: 1, keepFrom: 1}, {subject: "b", first: 2, keepFrom: 90, urgent: true}},
			head:     1,
			singles:  "b",
		},
		"the urgent first, and then the oldest": {
			backlogs: []backlog{
				{subject: "a", first: 1, keepFrom: 1, stuck: true},
				{subject: "b", first: 3, keepFrom: 90},
				{subject: "c", first: 2, keepFrom: 90},
				{subject: "d", first: 4, keepFrom: 90, urgent: true},
			},
			head:    1,
			singles: "dcb",
		},
	} {
		head, singles := plan(c.backlogs, 100)
		names := ""
		for _, single := range singles {
			names += single.subject
		}
		require.Equal(t, c.head, head, name)
		require.Equal(t, c.singles, names, name)
	}
}
