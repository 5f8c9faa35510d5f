"""The TASK_MODULES of the daemons under test."""

import asyncio
import json
import sys
import time
from pathlib import Path

from nsq_scheduler import on, task
from nsq_scheduler.client import daily
from nsq_scheduler.model.action import Failure


@task("plain")
def plain():
    return "done"


@task("echo")
def echo(message, fire):
    return json.dumps([message, fire.timer_id, fire.id])


@task("add")
async def add(message):
    await asyncio.sleep(0)
    return sum(message)


@task("divide")
def divide():
    return 1 / 0


@task("give-up")
async def give_up():
    raise Failure("no such customer", final=True)


@task("exit")
def leave():
    sys.exit(3)


@task("exit-async")
async def leave_async():
    sys.exit(3)


@task("block")
def block(path):
    while not Path(path).exists():
        time.sleep(0.01)


@task("block-async")
async def block_async(path):
    block(path)


@task("linger")
async def linger(path):
    try:
        await asyncio.sleep(3600)
    finally:
        Path(path).touch()


@task("nightly", schedule=daily().at("03:00"), message={"days": 30}, retry={"attempts": 2})
def nightly(message):
    return message["days"]


@on("task:failure")
def broken_hook(event):
    sys.exit("a broken hook")


@on("timer:cancelled")
def stuck_hook(event):
    time.sleep(3600)


@on("task:success")
@on("task:failure")
@on("run:start")
@on("run:complete")
async def write_down(event):
    with open("hooks.jsonl", "a") as file:
        file.write(json.dumps(event) + "\n")
