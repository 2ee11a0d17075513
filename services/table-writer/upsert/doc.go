// Package upsert merges a batch of upserts and deletes with a table that has one row for each key.
//
// Open brings the table's index up to date, Table.Merge says which rows come and go, and Outcome.Committed takes that
// into the index once it has landed. The package writes no file of the table.
//
// The index has a key tuple for each key: the key, ordering and partition columns of its row. It does not have the
// row's file, so compaction never makes it stale. Whatever needs the file finds it by the partition, then by the key's
// bounds, and then by reading the key's columns.
package upsert
