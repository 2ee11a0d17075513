// Keeps a copy of a table in a file, from the table's changes. Stop it at any time, and it goes on where it was.
// The file's first line has the snapshot that it stands at, and each further line is a row.
// Needs Node.js 18 or later, and no package: node docs/examples/node/downstream.js shop.orders orders.jsonl
const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

const [table, file] = process.argv.slice(2);
const gateway = process.env.LAKEMILL_URL ?? "http://127.0.0.1:8181";
const token = process.env.LAKEMILL_HTTP_READ_TOKEN;

// parse is JSON.parse, but gives a whole number that JavaScript would round as a string.
function parse(text) {
  const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/g;
  const wouldRound = (part) => /^-?\d+$/.test(part) && !Number.isSafeInteger(Number(part));
  return JSON.parse(text.replace(stringOrNumber, (part) => (wouldRound(part) ? `"${part}"` : part)));
}

// valueAt returns the value of a column with a dotted name.
function valueAt(object, name) {
  const dot = name.indexOf(".");
  return object?.[name] ?? (dot < 0 ? null : valueAt(object?.[name.slice(0, dot)], name.slice(dot + 1)));
}

// Copy stands in for your own store.
class Copy {
  // snapshotId is that whose rows the copy has, or "" before the table is loaded.
  snapshotId = "";
  // rows has the text of each row, by its values in the key columns, or with no key by that text. Equal rows can
  // occur many times, and an engine can give one key several rows.
  rows = new Map();
  key = null;

  apply({ op, key, row }) {
    if (key && JSON.stringify(key) !== JSON.stringify(this.key)) this.indexBy(key);
    const text = JSON.stringify(row);
    const id = this.key ? JSON.stringify(this.key.map((name) => valueAt(row, name))) : text;
    const rows = key ? [] : (this.rows.get(id) ?? []);
    if (op !== "delete") rows.push(text);
    else if (rows.includes(text)) rows.splice(rows.indexOf(text), 1);
    if (rows.length > 0) this.rows.set(id, rows);
    else this.rows.delete(id);
  }

  indexBy(key) {
    const texts = [...this.rows.values()].flat();
    this.key = key;
    this.rows.clear();
    for (const text of texts) this.apply({ op: "insert", row: JSON.parse(text) });
  }

  // save replaces the file in one step, so that the rows and their snapshot always go together.
  save() {
    const lines = [JSON.stringify({ snapshotId: this.snapshotId }), ...[...this.rows.values()].flat()];
    fs.writeFileSync(`${file}.part`, lines.join("\n") + "\n");
    fs.renameSync(`${file}.part`, file);
  }

  static read() {
    const copy = new Copy();
    if (!fs.existsSync(file)) return copy;
    const [head, ...rows] = fs.readFileSync(file, "utf8").trim().split("\n").map((line) => JSON.parse(line));
    copy.snapshotId = head.snapshotId;
    for (const row of rows) copy.apply({ op: "insert", row });
    return copy;
  }
}

// linesOf yields the whole lines of an answer as they come.
async function* linesOf(answer) {
  let rest = "";
  for await (const piece of answer.body.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + piece).split("\n");
    rest = lines.pop();
    yield* lines;
  }
}

// refusal makes an Error of one of the gateway's, with its code and its type.
const refusal = (error) => Object.assign(new Error(error.message), error);

// catchUp applies all that the copy lacks, and saves it together with its new snapshot.
async function catchUp(copy) {
  const query = copy.snapshotId ? `?after=${copy.snapshotId}` : "";
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const answer = await fetch(`${gateway}/changes/${encodeURIComponent(table)}${query}`, { headers });
  if (!answer.ok) throw refusal((await answer.json()).error);

  const snapshotId = answer.headers.get("Lakemill-Snapshot-Id");
  let whole = answer.headers.get("Content-Length") === "0";
  for await (const line of linesOf(answer)) {
    const change = parse(line);
    if (change.error) throw refusal(change.error);
    copy.apply(change);
    whole = change.snapshotId === snapshotId;
  }
  if (!whole || !snapshotId) throw new Error("the changes were cut off");
  if (snapshotId === copy.snapshotId) return;
  copy.snapshotId = snapshotId;
  copy.save();
}

async function main() {
  if (!file) throw new Error("usage: node downstream.js TABLE FILE");
  let copy = Copy.read();
  for (;;) {
    try {
      await catchUp(copy);
    } catch (error) {
      console.error(`will try again: ${error.message}`);
      // The copy may hold rows that were erased, so it goes whether or not the table can be loaded now.
      if (error.code === 410 || error.type === "NoSuchTableException") new Copy().save();
      // The copy in memory may have half of a commit, and the one in the file never has.
      copy = Copy.read();
    }
    await sleep(500);
  }
}

main();
