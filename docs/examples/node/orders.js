// Publishes an order, and waits for the commit that has it.
// Needs: npm install @nats-io/transport-node @nats-io/jetstream
const { connect } = require("@nats-io/transport-node");
const { jetstream } = require("@nats-io/jetstream");

async function main() {
  const connection = await connect({ servers: process.env.LAKEMILL_NATS ?? "127.0.0.1:4222" });
  const js = jetstream(connection);

  // The id makes it safe to send the message again.
  const stored = await js.publish("lakemill.ingest.shop.orders", JSON.stringify({ id: 2, total: 12.5 }), { msgID: "shop.orders-2" });

  const commits = await js.consumers.get("LAKEMILL_EVENTS", { filter_subjects: "lakemill.commit.shop.orders" });
  for await (const message of await commits.consume()) {
    const commit = message.json();
    if (commit.source?.stream === stored.stream && commit.source.lastSequence >= stored.seq) {
      console.log(`order 2 is in snapshot ${commit.snapshotId}`);
      break;
    }
  }
  await connection.close();
}

main();
