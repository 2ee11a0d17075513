package bus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// rule is one way in which a stream that someone else has made or edited can be unfit for lakemill.
type rule struct {
	broken bool
	// problem names the setting, and says what it does.
	problem string
	// remedy is the edit that mends it, or "" if the server allows no such edit.
	remedy string
}

// checkFitness returns a permanent error that names everything wrong with the ingest or the event stream.
func checkFitness(config jetstream.StreamConfig) error {
	var rules []rule
	switch config.Name {
	case events.IngestStream:
		rules = append(commonRules(config), ingestRules(config)...)
	case events.EventStream:
		rules = append(commonRules(config), eventRules(config)...)
	}
	var problems, remedies []string
	for _, r := range rules {
		if r.broken {
			problems = append(problems, r.problem)
			remedies = append(remedies, r.remedy)
		}
	}
	if len(problems) == 0 {
		return nil
	}
	hint := fmt.Sprintf("with `nats stream edit %s`, %s", config.Name, strings.Join(slices.Compact(remedies), ", and "))
	if slices.Contains(remedies, "") {
		hint = fmt.Sprintf("NATS cannot change that in place: save any messages that you still need, "+
			"and delete the stream with `nats stream rm %s`, so that lakemill makes it anew", config.Name)
	}
	return fault.Permanentf(hint, "lakemill cannot rely on the stream %s: %s", config.Name, strings.Join(problems, "; "))
}

func commonRules(c jetstream.StreamConfig) []rule {
	return []rule{
		{c.Retention == jetstream.WorkQueuePolicy, "its retention is workqueue, which removes a message once it is read", ""},
		{c.Retention == jetstream.InterestPolicy, "its retention is interest, which drops messages while nobody reads",
			"set retention to limits"},
		{c.Mirror != nil, "it is a mirror, to which nobody can publish", ""},
		{c.Sealed, "it is sealed, so it takes no messages", ""},
		{c.NoAck, "no_ack is set, so a publisher cannot know that a message is stored", "turn no_ack off"},
		{c.AllowMsgCounter, "allow_msg_counter is set, so it takes only counters", ""},
	}
}

func ingestRules(c jetstream.StreamConfig) []rule {
	const drops = "which drops messages before they are committed"
	discardsOld := c.Discard == jetstream.DiscardOld
	return []rule{
		{divertsIngest(c), "its subject_transform takes messages away from every table", "remove subject_transform"},
		{discardsOld && c.MaxMsgs > 0, fmt.Sprintf("it has max_msgs %d with discard old, %s", c.MaxMsgs, drops), "set discard to new"},
		{discardsOld && c.MaxBytes > 0, fmt.Sprintf("it has max_bytes %d with discard old, %s", c.MaxBytes, drops), "set discard to new"},
		{
			c.MaxMsgsPerSubject > 0 && (discardsOld || !c.DiscardNewPerSubject),
			fmt.Sprintf("it has max_msgs_per_subject %d without discard_new_per_subject, %s", c.MaxMsgsPerSubject, drops),
			"set discard to new with discard_new_per_subject",
		},
		{c.MaxAge > 0, fmt.Sprintf("it has max_age %s, %s", c.MaxAge, drops), "set max_age to 0"},
		{c.Storage == jetstream.MemoryStorage, "its storage is memory, which a restart of NATS empties", ""},
		{c.PersistMode == jetstream.AsyncPersistMode, "its persist_mode is async, which acknowledges messages before they are written", ""},
	}
}

// transforms reports whether the stream stores some messages of a filter under another subject.
func transforms(c jetstream.StreamConfig, filter string) bool {
	return c.SubjectTransform != nil && subject.Overlap(cmp.Or(c.SubjectTransform.Source, ">"), filter)
}

// divertsIngest reports whether a message for a table can be stored under a subject that no writer reads.
func divertsIngest(c jetstream.StreamConfig) bool {
	all := events.KindIngest.All()
	return transforms(c, all) && !strings.HasPrefix(c.SubjectTransform.Destination, strings.TrimSuffix(all, ">"))
}

func takes(c jetstream.StreamConfig, filter string) bool {
	return slices.ContainsFunc(c.Subjects, func(has string) bool { return subject.Covers(has, filter) })
}

// ingestCautions returns the settings of the ingest stream that lose nothing by themselves, but that its owner should know of.
func ingestCautions(c jetstream.StreamConfig) (cautions []string) {
	if all := events.KindIngest.All(); !takes(c, all) {
		cautions = append(cautions, fmt.Sprintf("its subjects %v do not cover %s, so publishing to some tables fails", c.Subjects, all))
	}
	if c.AllowRollup {
		cautions = append(cautions, "allow_rollup_hdrs is set, so a publisher that sends Nats-Rollup removes messages that wait")
	}
	if c.AllowMsgTTL {
		cautions = append(cautions, "allow_msg_ttl is set, so a message with Nats-TTL can expire before it is committed")
	}
	if c.AllowMsgSchedules {
		cautions = append(cautions, "allow_msg_schedules is set, so a message with Nats-Schedule replaces those on its subject")
	}
	if c.DenyPurge {
		cautions = append(cautions, "deny_purge is set, so committed messages stay, until the stream is full and refuses publishers")
	}
	return cautions
}

// eventRules allow limits, since announcements are made again from the tables.
func eventRules(c jetstream.StreamConfig) []rule {
	needed := eventConfig().Subjects
	isDiverted := slices.ContainsFunc(needed, func(filter string) bool { return transforms(c, filter) })
	missing := slices.DeleteFunc(needed, func(filter string) bool { return takes(c, filter) })
	list := strings.Join(missing, ", ")
	return []rule{
		{len(missing) > 0, "its subjects lack " + list, "add " + list + " to its subjects"},
		{isDiverted, "its subject_transform hides events from those who follow them", "remove subject_transform"},
	}
}
