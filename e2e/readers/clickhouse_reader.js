// Runs queries in an embedded ClickHouse: one JSON request a line in, one JSON reply a line out.
const { Session } = require("chdb");
const readline = require("node:readline");

const session = new Session();
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  let reply;
  try {
    const began = process.hrtime.bigint();
    const text = session.query(JSON.parse(line).query, "JSONEachRow");
    reply = { text, seconds: Number(process.hrtime.bigint() - began) / 1e9 };
  } catch (error) {
    reply = { error: String(error) };
  }
  process.stdout.write(JSON.stringify(reply) + "\n");
}).on("close", () => session.cleanup());
