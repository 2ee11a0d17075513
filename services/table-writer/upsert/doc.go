// Package upsert merges a batch of upserts and deletes with a table that has one row for each key.
//
// Open brings the table's index up to date, Table.Merge says which rows come and go, and Outcome.Committed takes that
// into the index once it has landed. The package writes no file of the table.
//
// The index has a key tuple for each key: the key, ordering and partition columns of its row. That is all that equality
// deletes need. If the writer names files, the index is located: it also has a number for each row, whose file and
// position the package locator knows. Follow keeps those up to date through the compactions of this process. After any
// other rewrite, Open reads the keys of the new files.
//
// A table that drops duplicates has the same index, with each row's id as its key and no tuple. Table.DropDuplicates
// then takes the place of Merge.
package upsert
