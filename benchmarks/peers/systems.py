"""Each peer's server and programs, behind the interface that scenarios use."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from tests.support.process import Process, free_port

from ..system import System
from ..workload import Fire, check

HERE = Path(__file__).parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(HERE.parent.parent)}


class Program(Process):
    """A server or worker that is up once its output holds `ready_text`."""

    environment = ENVIRONMENT

    def __init__(self, directory, ready_text, *arguments):
        super().__init__(directory)
        self.ready_text = ready_text
        self.arguments = arguments

    def command(self):
        return self.arguments

    def answers(self):
        return self.ready_text in self.log


class Peer(System):
    program: tuple
    address: str
    burst_workers = 1
    store_overhead = 3
    environment = ENVIRONMENT

    def start(self, timers):
        rows = json.dumps([(*timer, timer.payload(self.payload_size)) for timer in timers]).encode()
        command = [*self.program, "start", self.address]
        return float(subprocess.check_output(command, input=rows, env=self.environment))

    def listen(self, burst):
        command = [*self.program, "work", self.address, "burst" if burst else "prompt"]
        count = self.burst_workers if burst else 1
        self._workers = [Program(self.directory, "ready", *command) for _ in range(count)]
        for worker in self._workers:
            self.callback(worker.start(wait=False).kill)
        for worker in self._workers:
            worker.wait_ready()

    def fires(self, timers):
        output, deadline = "", time.monotonic() + 600
        while output.count("\n") < len(timers) + len(self._workers):
            time.sleep(0.5)
            output = "".join(worker.log for worker in self._workers)
            alive = all(worker.running for worker in self._workers)
            check(alive and time.monotonic() < deadline, f"the workers stopped: {output[-2000:]}")
        lines = re.findall(r"^(\w+) (\d+) (\d+)$", output, re.MULTILINE)
        return [Fire(id, int(due_ns), int(received_ns)) for id, due_ns, received_ns in lines]


_PGQUEUER = (
    "On PostgreSQL with durable commits, asyncpg and uvloop; no broker, and jobs do nothing."
    " Enqueues batches of 1,000 on two connections. A burst has two workers with batches of 5,000."
    " The shortest poll is lowered from 100 ms to 1 ms."
)


class Pgqueuer(Peer):
    name = "pgqueuer"
    title = "pgqueuer with dedupe keys"
    includes = f"{_PGQUEUER} Each job has a dedupe key."
    program = (sys.executable, "-m", "benchmarks.peers.run_pgqueuer")
    environment = ENVIRONMENT | {"DEDUPE": "1"}
    store_rate = 35_000
    burst_workers = 2

    def open(self):
        self.address = self.open_server("postgresql").url("scheduler")


class PgqueuerNoKeys(Pgqueuer):
    name = "pgqueuer-no-keys"
    title = "pgqueuer"
    includes = f"{_PGQUEUER} It has no dedupe keys, so a repeated enqueue makes a second job."
    environment = ENVIRONMENT | {"DEDUPE": ""}


class Bullmq(Peer):
    name = "bullmq"
    title = "BullMQ"
    most_timers = 30_000
    includes = (
        "On Node.js and Redis with `appendfsync always` and `hz 500`; no broker, and jobs do"
        " nothing. Adds batches of 1,000, two at a time. A burst has two workers, each with a"
        f" concurrency of 500. Gets at most {most_timers:,} timers."
    )
    program = ("node", HERE / "run_bullmq.js")
    store_rate = 15_000
    burst_workers = 2
    store_overhead = 2

    def open(self):
        self.address = str(free_port())
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self.address, "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "always"]
        command += ["--auto-aof-rewrite-percentage", "0"]
        command += ["--hz", "500"]  # Redis ends a blocked worker's wait only on these ticks.
        self.enter_context(Program(self.directory, "Ready to accept connections", *command))


class Apscheduler(Peer):
    name = "apscheduler"
    title = "APScheduler"
    most_timers = 2000
    includes = (
        "On MariaDB through SQLAlchemy and PyMySQL; no broker, and jobs do nothing. It has"
        f" no batches, and a store takes one scheduler. Gets at most {most_timers:,} timers."
    )
    program = (sys.executable, "-m", "benchmarks.peers.run_apscheduler")
    store_rate = 1000
    store_overhead = 2

    def open(self):
        self.address = self.open_server("mariadb").url().replace("mysql:", "mysql+pymysql:")
