package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// The settings in this file cannot do what they say. They are warned of and not refused, since a job that has them must start.

// addColumnNotices warns of each setting that names a column which no row will have.
func (r *Resolved) addColumnNotices() {
	for _, key := range []string{keyRecordKey, keyOrdering, keyDedupeBy, keySortColumns} {
		for _, name := range splitList(r.line(key).Value) {
			r.noticeAbsentColumn(key, name)
		}
	}
	for _, term := range r.PartitionBy {
		if r.line(keyPartitionBy).Value != "" {
			r.noticeAbsentColumn(keyPartitionBy, term.Column)
		}
	}
}

func (r *Resolved) noticeAbsentColumn(key, name string) {
	line := r.line(key)
	if line.Origin != OriginUser {
		return
	}
	isOfMessage := slices.Contains([]string{"_nats.subject", "_nats.sequence", "_nats.time"}, strings.ToLower(name))
	switch {
	case isOfMessage && !r.SourceColumns:
		r.Notices = append(r.Notices, fmt.Sprintf("%s: %s names %s, which rows have only with %s=true", line.Reason, key, name, keySourceColumns))
	case slices.Contains(strings.Split(name, "."), ""):
		r.Notices = append(r.Notices, fmt.Sprintf("%s: %s names %q, which no column can be called, since a dot stands between the names "+
			"of nested columns", line.Reason, key, name))
	}
}

// noticeOwnIngestKeep warns of a time that one table or namespace has for itself.
func (r *Resolved) noticeOwnIngestKeep(entries []Entry, scope events.Table) {
	line := r.line(keyIngestKeep)
	isOwn := scope != "" && slices.ContainsFunc(entries, Entry{Table: scope, Key: keyIngestKeep}.SameKey)
	if isOwn && line.Origin == OriginUser && line.Replaced != nil {
		r.Notices = append(r.Notices, line.Reason+": all tables share the ingest stream, which is purged from its oldest message on, so a "+
			"shorter "+keyIngestKeep+" than the others' has no effect as a rule, and a longer one keeps their messages too")
	}
}

// noticeIdleStart warns of a start that a table has for itself, while it reads no stream of the user's.
func (r *Resolved) noticeIdleStart(entries []Entry, scope events.Table) {
	line := r.line(keySourceStart)
	isOwn := scope != "" && !IsNamespace(scope) && slices.ContainsFunc(entries, Entry{Table: scope, Key: keySourceStart}.SameKey)
	if isOwn && line.Origin == OriginUser && !r.Source().Feeds(scope) {
		r.Notices = append(r.Notices, line.Reason+": "+keySourceStart+" has no effect until the table reads a stream of yours; "+
			"all that is published to the table lands")
	}
}
