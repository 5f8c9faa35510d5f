// An order service whose orders expire unless they are paid. See ../README.md.
const http = require("node:http");
const { promisify } = require("node:util");
const nsq = require("nsqjs");

const { NSQD_ADDRESS = "127.0.0.1:4150", ORDERS_PORT = 8000, EXPIRE_AFTER = "15m" } = process.env;

const [host, port] = NSQD_ADDRESS.split(":");
const writer = new nsq.Writer(host, Number(port));
// Resolves once nsqd has the command.
const send = (command) => promisify(writer.publish).call(writer, "scheduler", command);

// These two stand for your database. There, change both in one transaction.
const orders = new Map();
const handledFires = new Set();

function setState(order, state) {
  orders.set(order, state);
  console.log(`order ${order} is ${state}`);
}

async function place(order) {
  if (orders.has(order)) return 409;
  // The timer comes first, so that no order is ever without one.
  await send({
    type: "start",
    id: `order-${order}:expire`,
    schedule: { after: EXPIRE_AFTER },
    action: { type: "publish", topic: "orders.expired", message: { order }, meta_path: "timer" },
  });
  if (!orders.has(order)) setState(order, "unpaid");
  return 200;
}

async function pay(order) {
  if (orders.get(order) !== "unpaid") return 409;
  setState(order, "paid");
  await send({ type: "cancel", id: `order-${order}:expire` });
  return 200;
}

function onExpiry(message) {
  const { order, timer } = message.json();
  if (handledFires.has(timer.fire_id)) {
    console.log(`dropped a repeat for order ${order}`);
  } else if (orders.get(order) === "unpaid") {
    // Checked, because it may have been paid while the message was on its way.
    setState(order, "expired");
  }
  handledFires.add(timer.fire_id);
  message.finish();
}

const server = http.createServer(async (request, response) => {
  const [, order, paying] = /^\/orders\/(\w+)(\/pay)?$/.exec(request.url) ?? [];
  const known = order && request.method === "POST";
  response.statusCode = known ? await (paying ? pay : place)(order).catch(() => 503) : 404;
  response.end();
});

// An nsqjs writer does not reconnect, so leave that to whatever restarts the service.
function quit(error) {
  console.error(error ?? "lost nsqd");
  process.exit(1);
}

const reader = new nsq.Reader("orders.expired", "orders", { nsqdTCPAddresses: NSQD_ADDRESS });
reader.on("message", onExpiry).on("error", quit).connect();
writer.on("error", quit).on("closed", quit).connect();
writer.once("ready", () => {
  server.listen(ORDERS_PORT, "127.0.0.1", () => console.log(`listening on 127.0.0.1:${ORDERS_PORT}`));
});
