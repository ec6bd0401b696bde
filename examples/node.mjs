// The protocol (docs/protocol.md) with Node's standard library alone.
//
//   node node.mjs submit JOB_AS_JSON    prints the job's id
//   node node.mjs state ID
//   node node.mjs cancel ID
//   node node.mjs wait ID               prints the job's final event
import { createHash, randomUUID } from "node:crypto";
import { connect } from "node:net";
import { userInfo } from "node:os";

const url = new URL(process.env.BROKER_REDIS_URL || "redis://localhost:6379/0");
const prefix = process.env.BROKER_PREFIX || "broker";
const owner = process.env.BROKER_USER || userInfo().username;
const ENDINGS = ["job.succeeded", "job.failed", "job.cancelled", "job.rejected"];

// With version 2, a command waits for a worker that knows these fields.
const NEW_FIELDS = /"(tags|outputs|when|upstream_outputs|max_parallel|preemptible|grace_period|topology|network_tier)":/;

// Values of params must be strings here.
function jobId(job, commandId) {
  const params = Object.keys(job.params ?? {}).sort().flatMap((name) => [name, job.params[name]]);
  const parts = job.key ? ["key", owner, job.key, ...params] : ["nonce", owner, `${commandId}-0`];
  return createHash("sha256").update(parts.join("\0")).digest("hex").slice(0, 24);
}

async function push(commandId, name, body, score, jobIds = []) {
  const arqId = `${prefix}:${commandId}`;
  const time = Date.now() / 1000;
  const text = JSON.stringify(body);
  const command = { version: NEW_FIELDS.test(text) ? 2 : 1, id: commandId, owner, time, body: text };
  const payload = { t: null, f: name, a: [command], k: {}, et: Date.now() };
  await redis("MULTI");
  await redis("SET", `arq:job:${arqId}`, JSON.stringify(payload));
  await redis("ZADD", `${prefix}:commands`, score, arqId);
  for (const id of jobIds) await redis("HSET", `${prefix}:inbox`, id, arqId);
  await redis("PUBLISH", `${prefix}:pushed`, `${prefix}:commands`);
  await redis("EXEC");
}

const actions = {
  async submit(text) {
    const job = JSON.parse(text);
    const commandId = randomUUID();
    const id = jobId(job, commandId);
    await push(commandId, "launch", { jobs: [job] }, Math.floor(Date.now() / 1000), [id]);
    console.log(id);
  },

  async state(id) {
    // The inbox first: a job moves from there to its hash, and never back.
    const waiting = await redis("HGET", `${prefix}:inbox`, id);
    const state = await redis("HGET", `${prefix}:job:${id}`, "state");
    if (!state && !waiting) throw new Error(`Job ${id} not found.`);
    console.log(state ?? "submitted");
  },

  async cancel(id) {
    await push(randomUUID(), "cancel", { ids: [id] }, 1);
  },

  async wait(id) {
    for (let cursor = "0"; ; ) {
      const stream = `${prefix}:events`;
      const [[, entries]] = await redis("XREAD", "COUNT", 200, "BLOCK", 0, "STREAMS", stream, cursor);
      for (const [entryId, [, text]] of entries) {
        const event = JSON.parse(text);
        if (event.job_id === id && ENDINGS.includes(event.type)) return console.log(text);
        cursor = entryId;
      }
    }
  },
};

// The rest is a small Redis client, for redis:// only. A real service would use a library.
let socket, chunks;
let unread = Buffer.alloc(0);

async function redis(...words) {
  const bulk = words.map(String).map((word) => `$${Buffer.byteLength(word)}\r\n${word}\r\n`);
  socket.write(`*${words.length}\r\n${bulk.join("")}`);
  return reply();
}

async function receive() {
  const { value, done } = await chunks.next();
  if (done) throw new Error("Redis closed the connection.");
  unread = Buffer.concat([unread, value]);
}

async function take(length) {
  while (unread.length < length + 2) await receive();
  const text = unread.toString("utf8", 0, length);
  unread = unread.subarray(length + 2);
  return text;
}

async function reply() {
  while (!unread.includes("\r\n")) await receive();
  const line = await take(unread.indexOf("\r\n"));
  const [kind, rest] = [line[0], line.slice(1)];
  if (kind === "-") throw new Error(rest);
  if (kind === "+" || kind === ":") return rest;
  if (rest === "-1") return null;
  if (kind === "$") return take(Number(rest));
  const items = [];
  while (items.length < Number(rest)) items.push(await reply());
  return items;
}

try {
  const [action, argument] = process.argv.slice(2);
  if (!Object.hasOwn(actions, action) || !argument) {
    throw new Error("Usage: node node.mjs submit JOB_AS_JSON | state ID | cancel ID | wait ID");
  }
  if (url.protocol !== "redis:") throw new Error("This example takes redis:// URLs only.");
  socket = connect(Number(url.port || 6379), url.hostname);
  chunks = socket[Symbol.asyncIterator]();
  if (url.password) {
    await redis("AUTH", ...[url.username || "default", url.password].map(decodeURIComponent));
  }
  await redis("SELECT", url.pathname.slice(1) || 0);
  await actions[action](argument);
} catch (error) {
  console.error(error.message || error.code);
  process.exitCode = 1;
} finally {
  socket?.destroy();
}
