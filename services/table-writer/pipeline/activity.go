package pipeline

import (
	"sync"
	"time"
)

// These are the stages as failure events name them. They are finer than the four stages of a run.
const (
	StageSettings = "settings"
	StageOpen     = "open"
	StageSource   = "source"
	StageMemory   = "memory"
	StageDecode   = "decode"
	StageQueue    = "queue"
	StageMerge    = "merge"
	StageEncode   = "encode"
	StageCount    = "count"
	StageLock     = "lock"
	StageUpload   = "upload"
	StageHooks    = "hooks"
	StageCommit   = "commit"
	StageAnnounce = "announce"
	StageClean    = "clean"
	StageTask     = "order"
)

// Activity is when a table last committed, and what its one line of commits has been doing since. It is safe for
// concurrent use.
type Activity struct {
	mu sync.Mutex
	// stage is "" while the table is idle, and busySince is when it last stopped being so.
	stage      string
	busySince  time.Time
	quietSince time.Time
}

// ActivityReading is an Activity at one moment.
type ActivityReading struct {
	// Stage is "" if the table has no commit, chore or task in hand.
	Stage string
	// Busy is how long the table has been going from stage to stage without being idle.
	Busy time.Duration
	// Quiet is the time since the last ResetQuiet.
	Quiet time.Duration
}

// Enter records the stage that the table is in.
func (a *Activity) Enter(stage string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stage == "" {
		a.busySince = time.Now()
	}
	a.stage = stage
}

// Idle records that the table is in no stage.
func (a *Activity) Idle() { a.Enter("") }

// ResetQuiet records that the table has committed, or has just come to this replica.
func (a *Activity) ResetQuiet() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quietSince = time.Now()
}

// Read returns the activity at this moment.
func (a *Activity) Read() ActivityReading {
	a.mu.Lock()
	defer a.mu.Unlock()
	reading := ActivityReading{Stage: a.stage, Quiet: time.Since(a.quietSince)}
	if a.stage != "" {
		reading.Busy = time.Since(a.busySince)
	}
	return reading
}
