"""An order service whose orders expire unless they are paid. See ../README.md."""

import asyncio
import json
import os

import nsq
from tornado.web import Application, HTTPError, RequestHandler

from nsq_scheduler.client import AsyncClient, after, publish

NSQD = os.environ.get("NSQD_ADDRESS", "127.0.0.1:4150")
PORT = int(os.environ.get("ORDERS_PORT", "8000"))
EXPIRE_AFTER = os.environ.get("EXPIRE_AFTER", "15m")

scheduler = AsyncClient.over_nsq(NSQD)

# These two stand for your database. There, change both in one transaction.
orders: dict[str, str] = {}
handled_fires: set[str] = set()


def set_state(order: str, state: str) -> None:
    orders[order] = state
    print(f"order {order} is {state}", flush=True)


class Place(RequestHandler):
    async def post(self, order: str) -> None:
        if order in orders:
            raise HTTPError(409)
        # The timer comes first, so that no order is ever without one.
        expire = publish("orders.expired", {"order": order}, meta_path="timer")
        await scheduler.start(f"order-{order}:expire", after(EXPIRE_AFTER), expire)
        if order not in orders:
            set_state(order, "unpaid")


class Pay(RequestHandler):
    async def post(self, order: str) -> None:
        if orders.get(order) != "unpaid":
            raise HTTPError(409)
        set_state(order, "paid")
        await scheduler.cancel(f"order-{order}:expire")


def on_expiry(message: nsq.Message) -> bool:
    fire = json.loads(message.body)
    order, fire_id = fire["order"], fire["timer"]["fire_id"]
    if fire_id in handled_fires:
        print(f"dropped a repeat for order {order}", flush=True)
    elif orders.get(order) == "unpaid":  # It may have been paid while the message was on its way.
        set_state(order, "expired")
    handled_fires.add(fire_id)
    return True


async def main() -> None:
    nsq.Reader("orders.expired", "orders", on_expiry, nsqd_tcp_addresses=[NSQD], max_tries=0)
    routes = [(r"/orders/(\w+)", Place), (r"/orders/(\w+)/pay", Pay)]
    Application(routes).listen(PORT, "127.0.0.1")
    print(f"listening on 127.0.0.1:{PORT}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
