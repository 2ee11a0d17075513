// Package commit has the one path by which a table changes.
//
// Committer.Run takes a Transaction through its steps:
//
//  1. Open. A Write gets a name that no other attempt can have, and a marker in the warehouse, which the writes of a
//     Series share (write.go, names.go, marker.go, series.go).
//  2. Write the files. The caller does that, and lists them in a Change (change.go).
//  3. Commit. The pre-commit hooks pass the files. Then the loop (loop.go) checks the change against the newest
//     metadata (check.go) and its files (livefiles.go), builds the next version (build.go, manifests.go) and asks the
//     catalog to swap it in. After a lost race it checks and builds again.
//  4. Announce. The outbox publishes the snapshot's events. Then outside readers get a hint to the new version (hint.go).
//  5. End. The marker goes unless its series goes on, and with it the files of a write that surely did not commit.
//
// An engine's commit brings its own files and metadata, so it has only steps 3 and 4 (proposal.go).
// What a crash leaves behind is fenced and deleted by Committer.CleanFailed (clean.go).
package commit
