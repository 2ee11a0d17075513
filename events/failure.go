package events

import "time"

// Failure says that work on a table failed.
type Failure struct {
	Table  Table  `json:"table"`
	Origin Origin `json:"origin"`
	// Stage is the step that failed, such as "source", "decode" or "commit".
	Stage string `json:"stage"`
	Error string `json:"error"`
	// Hint says what to do.
	Hint string `json:"hint"`
	// Attempt counts the tries since the work last succeeded.
	Attempt int `json:"attempt"`
	// Final is false while the error may still pass, and true once the table counts as failed.
	Final bool      `json:"final"`
	At    time.Time `json:"at"`
	Shard int       `json:"shard"`
	Run   int64     `json:"run"`
}

// Recovered says that work which had failed is in order again, although it had nothing to commit.
type Recovered struct {
	Table  Table  `json:"table"`
	Origin Origin `json:"origin"`
	Shard  int    `json:"shard"`
	Run    int64  `json:"run"`
}

// The subjects of Job events.
const (
	HaltedSubject  = "lakemill.job.halted"
	ResumedSubject = "lakemill.job.resumed"
)

// Job announces a halt, or its end.
type Job struct {
	Reason string `json:"reason"`
	// Tables are those whose failure halted the job.
	Tables []Table `json:"tables"`
	// Run counts how often the job has been resumed, this time included.
	Run int64 `json:"run"`
}
