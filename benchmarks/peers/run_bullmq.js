// BullMQ on Node.js, whose worker is several times faster than its Python one.
const { readFileSync } = require("node:fs");
const { Queue, Worker } = require("bullmq");

const BATCH = 1000;
const IN_FLIGHT = 2;
const [command, port, mode] = process.argv.slice(2);
const connection = { host: "127.0.0.1", port: Number(port) };

async function start() {
  const jobs = JSON.parse(readFileSync(0, "utf8")).map(([jobId, dueMs, data]) => {
    const timestamp = Date.now();
    const opts = { jobId, timestamp, delay: dueMs - timestamp, removeOnComplete: true };
    return { name: "fire", data: { dueMs, data }, opts };
  });
  const queue = new Queue("timers", { connection });
  await queue.waitUntilReady();
  const add = async () => {
    while (jobs.length) await queue.addBulk(jobs.splice(0, BATCH));
  };
  const began = performance.now();
  await Promise.all(Array.from({ length: IN_FLIGHT }, add));
  console.log((performance.now() - began) / 1000);
  await queue.close();
}

async function work() {
  // Date.now() has only milliseconds, so catch it as it ticks and count on from there.
  const tick = Date.now() + 2;
  let before = process.hrtime.bigint();
  while (Date.now() < tick) before = process.hrtime.bigint();
  const offset = BigInt(tick) * 1000000n - before;

  const fired = [];
  const fire = async (job) => {
    fired.push(`${job.id} ${job.data.dueMs}000000 ${process.hrtime.bigint() + offset}\n`);
  };
  const concurrency = mode === "burst" ? 500 : 10;
  await new Worker("timers", fire, { connection, concurrency }).waitUntilReady();
  console.log("ready");
  setInterval(() => process.stdout.write(fired.splice(0).join("")), 500);
}

({ start, work })[command]();
