// Package pipeline takes the messages of one table, or of one of its shards, from their streams to a commit.
//
// A Pipeline makes one run after another. A run starts from the table's stored checkpoint, keeps one value of the
// settings, and ends at the first error. It has four stages on three goroutines:
//
//		inputQueue ─▶ sourceStage ─▶ decodeStage ─▶ sealed ─▶ encodeStage ─▶ encoded ─▶ commitStage
//		              └──── one goroutine ────┘
//
//	  - sourceStage takes messages from the table's inputs, and decides when the open batch must be sealed.
//	  - decodeStage turns messages into the rows of the open batch. Sealing a batch plans its commit.
//	  - encodeStage turns sealed batches into data files, on several cores, and passes them on in order.
//	  - commitStage counts a batch's messages again, merges it if the table is keyed, stores its files, and commits them
//	    together with the checkpoint.
//
// The channels sealed and encoded have no buffer, and Memory bounds what the stages hold.
//
// Each event lands once because of three rules:
//
//   - A batch is a range of one stream, and its rows commit together with the checkpoint at the range's end.
//   - Each batch is planned on the one before it, which may not have committed yet. So batches commit in order, and
//     once one fails or is dropped, all later ones are dropped too.
//   - A batch in which a message failed to decode is never sealed, since it may hold a part of that message.
//
// A mirror of PostgreSQL also takes a segment only if that continues its state, which commits with the rows (segments.go).
//
// Whatever goes wrong, recovery is the same as after a crash: drop what is in hand, load the table, and read on from
// its checkpoint.
package pipeline
