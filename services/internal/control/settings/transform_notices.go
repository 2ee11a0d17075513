package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// addTransformNotices warns of transforms that are allowed, but likely do less than their user expects.
func (r *Resolved) addTransformNotices(entries []Entry, scope events.Table) {
	r.noticeUnmaskedRejects(entries)
	r.noticeKeysThatDoNotTravel(entries, scope)
	r.noticePathsFromOutside(keyHash, r.Transforms.Hash)
	r.noticePathsFromOutside(keyDrop, r.Transforms.Drop)
	r.noticeUnused(entries, scope, keyGeneration, keyHash)
	r.noticeUnused(entries, scope, keyRoutedLimit, keyRouteBy)
}

// noticeUnmaskedRejects warns of a table that routes events and has no masks, while other tables have some. An event that it
// rejects has no other table yet, so nothing would mask that.
func (r *Resolved) noticeUnmaskedRejects(entries []Entry) {
	isMask := func(e Entry) bool { return (e.Key == keyHash || e.Key == keyDrop) && e.Value != "" }
	if r.Transforms.RouteBy == nil || r.Transforms.Masks() || !slices.ContainsFunc(entries, isMask) {
		return
	}
	r.Notices = append(r.Notices, r.line(keyRouteBy).Reason+": this table hashes and drops nothing, so an event that it cannot route "+
		"is stored as it came; if the tables that it routes to have masks, give it those too")
}

// noticeKeysThatDoNotTravel warns of a key that only a routing table has, although it is up to the table that gets an event.
func (r *Resolved) noticeKeysThatDoNotTravel(entries []Entry, scope events.Table) {
	if r.Transforms.RouteBy == nil || !isOneTable(scope) {
		return
	}
	for _, own := range entries {
		isOfReceiver := slices.Contains([]string{keyHash, keyDrop, keyDedupeBy}, own.Key) ||
			strings.HasPrefix(own.Key, keySet) || strings.HasPrefix(own.Key, keyRequire)
		isElsewhere := func(e Entry) bool { return e.Table != scope && e.Key == own.Key && e.Value != "" }
		if own.Table != scope || own.Value == "" || !isOfReceiver || slices.ContainsFunc(entries, isElsewhere) {
			continue
		}
		r.Notices = append(r.Notices, fmt.Sprintf("%s: %s does not apply to the events that %s routes to other tables; "+
			"set it for their namespace, as table.NS.*.%[2]s", own.Source, own.Key, scope))
	}
}

// noticePathsFromOutside warns of a mask whose path seems to begin outside the event. It would mask nothing, and the values
// would land as they came.
func (r *Resolved) noticePathsFromOutside(key string, masked []transform.Path) {
	outsides := []transform.Path{"event"}
	if r.Transforms.Unnest != "" {
		outsides = append(outsides, "parent", r.Transforms.Unnest)
	}
	if r.Debezium() {
		outsides = append(outsides, "after", "before", "payload.after", "payload.before")
	}
	for _, path := range masked {
		for _, outside := range outsides {
			if len(path) > len(outside) && outside.Holds(string(path)) {
				r.Notices = append(r.Notices, fmt.Sprintf("%s: a path begins inside the event, so %s masks nothing unless the event "+
					"itself has a field %s; you may mean %s", r.line(key).Reason, path, outside, path[len(outside)+1:]))
			}
		}
	}
}

// noticeUnused warns of a key that has an effect only beside another. The job's or a namespace's may be meant for any
// table that has the other.
func (r *Resolved) noticeUnused(entries []Entry, scope events.Table, key, needed string) {
	isNeeded := func(e Entry) bool { return e.Key == needed && e.Value != "" }
	isUsed := r.line(needed).Value != "" || !isOneTable(scope) && slices.ContainsFunc(entries, isNeeded)
	if !isUsed && slices.ContainsFunc(entries, Entry{Table: scope, Key: key}.SameKey) {
		r.Notices = append(r.Notices, r.line(key).Reason+": "+key+" is ignored, because there is no "+needed)
	}
}

func isOneTable(scope events.Table) bool { return scope != "" && !IsNamespace(scope) }
