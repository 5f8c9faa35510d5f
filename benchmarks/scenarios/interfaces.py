"""The other ways in: the HTTP API, the clients, the command line and the pytest fixture."""

import asyncio
import time

import uvloop

from nsq_scheduler.client import AsyncClient, Batch, Client, daily, publish
from nsq_scheduler.testing.scheduler import Scheduler
from tests.support.daemon import Daemon

from ..http_load import encode_put, send_all
from ..ours import compact
from ..workload import check, distant_timers


def puts(system, count):
    """Single PUTs from 64 connections."""
    port = system.daemon.port
    requests = [
        encode_put(port, f"/api/timers/{timer.id}", compact(system.definition(timer)))
        for timer in distant_timers(count)
    ]
    began = time.perf_counter()
    uvloop.run(send_all(port, requests, connections=64))
    seconds = time.perf_counter() - began
    system.expect_stored(count)
    return {"PUTs/s": count / seconds}


def files(system, count):
    """`apply` and `export` of JSON Lines, and of YAML that changes nothing, with start-up."""
    path = system.directory / "timers.jsonl"
    path.write_bytes(b"\n".join(compact(system.start_command(t)) for t in distant_timers(count)))
    apply_seconds, apply_mb, _ = run_command(system, "apply", path)
    system.expect_stored(count)
    export_seconds, export_mb, output = run_command(system, "export")
    exported = sum(line.startswith("{") for line in output.splitlines())
    check(exported == count, f"{exported} of {count} timers were exported")
    definitions = system.directory / "timers.yaml"
    yaml_seconds = run_command(system, "export", "--definitions", "-o", definitions)[0]
    again_seconds, _, output = run_command(system, "apply", definitions)
    check(f"{count:,} unchanged" in output, f"the exported YAML changed timers: {output[-500:]}")
    return {
        "applied/s": count / apply_seconds,
        "exported as YAML/s": count / yaml_seconds,
        "YAML checked/s": count / again_seconds,
        "exported/s": count / export_seconds,
        "apply peak MB": apply_mb,
        "export peak MB": export_mb,
        "daemon peak MB": system.peak_mb(),
    }


def client(system, count):
    """Starts by the blocking Python client over HTTP: a tenth singly, the rest as one batch."""
    starts = [(timer.id, *system.definition(timer).values()) for timer in distant_timers(count)]
    singly = count // 10
    with Client.over_http(system.daemon.url, token="") as sender:
        began = time.perf_counter()
        for start in starts[:singly]:
            sender.start(*start)
        between, batch = time.perf_counter(), Batch()
        for start in starts[singly:]:
            batch.start(*start)
        sender.send(batch)
        ended = time.perf_counter()
    system.expect_stored(count)
    return {
        "singly/s": singly / (between - began),
        "batched/s": (count - singly) / (ended - between),
    }


def async_client(system, count):
    """Starts by the async client over NSQ, each awaiting its reply, from 64 tasks."""
    starts = [(timer.id, *system.definition(timer).values()) for timer in distant_timers(count)]

    async def send(sender, some):
        for start in some:
            check((await sender.start(*start)).status == "applied", "a start was not applied")

    async def send_together():
        async with AsyncClient.over_nsq(system.nsqd.tcp_address, wait=True) as sender:
            await asyncio.gather(*(send(sender, starts[task::64]) for task in range(64)))

    began = time.perf_counter()
    uvloop.run(send_together())
    seconds = time.perf_counter() - began
    system.expect_stored(count)
    return {"starts/s": count / seconds}


def fixture(system, count):
    """A daily timer under the pytest fixture's clock. The size is the number of days."""
    with Scheduler({}, "2027-01-01T00:00Z") as scheduler:
        scheduler.client.start("daily", daily().at("09:00"), publish("reports", {}))
        began = time.perf_counter()
        fires = scheduler.advance(f"{count}d")
        seconds = time.perf_counter() - began
    check(len(fires) == count, f"{len(fires)} fires in {count} days")
    return {"ms a due time": seconds * 1000 / count}


def cli(system, count):
    """`nsq-scheduler list`, from start to exit."""
    system.start(distant_timers(count))
    return {"ms": run_command(system, "list")[0] * 1000}


def run_command(system, *arguments):
    """Return its seconds, peak megabytes and output."""
    command = Daemon(
        system.directory, *arguments, SCHEDULER_URL=system.daemon.url, **system.environment
    )
    system.callback(command.kill)
    began, peak = time.perf_counter(), 0
    command.start(wait=False)
    while command.running:
        peak = command.rss(peak=True) or peak
        time.sleep(0.005)
    seconds = time.perf_counter() - began
    check(command.wait() == 0, f"{arguments[0]} failed: {command.log[-2000:]}")
    return seconds, peak / 1e6, command.log
