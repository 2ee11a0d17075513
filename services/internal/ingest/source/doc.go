// Package source reads streams for a writer's tables, in order and in large batches.
//
// A table gets a Subscription for each stream that it reads. Behind the subscriptions stand JetStream consumers,
// which start after the tables' checkpoints and acknowledge nothing, so all progress lives in the tables' commits.
// A consumer whose deliveries skip is made again.
//
// The subscriptions that keep up with a stream share one consumer, since a consumer for each would make the server
// read the stream once for each. New subscriptions, and those that fall behind, catch up on consumers of their own
// and then join the shared one.
package source
