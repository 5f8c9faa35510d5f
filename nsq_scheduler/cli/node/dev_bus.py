"""The bus for `dev`: an nsqd of its own if one is installed, else the stand-in."""

import asyncio
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...errors import Unavailable
from ...testing.standin import HOST, StandIn

START_WAIT_SECONDS = 10

#: Runs nsqd until our end of a pipe closes, so that not even SIGKILL leaves it behind.
_KEEPER = """
import subprocess, sys, threading
nsqd = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (sys.stdin.buffer.raw.read(1), nsqd.kill()), daemon=True).start()
nsqd.wait()
"""


class Bus(NamedTuple):
    description: str
    tcp_port: int
    http_port: int


def free_ports(*usual: int) -> list[int]:
    """Each of these loopback ports, or any free one where it is taken."""
    with ExitStack() as held:
        ports = []
        for port in usual:
            try:
                listener = socket.create_server((HOST, port))
            except OSError:
                listener = socket.create_server((HOST, 0))
            ports.append(held.enter_context(listener).getsockname()[1])
        return ports


def local_bus(directory: Path) -> AbstractAsyncContextManager[Bus]:
    tcp_port, http_port = free_ports(4150, 4151)
    if program := shutil.which("nsqd"):
        return _nsqd(program, directory, tcp_port, http_port)
    return _stand_in(tcp_port, http_port)


@asynccontextmanager
async def _stand_in(tcp_port: int, http_port: int) -> AsyncIterator[Bus]:
    stand_in = StandIn(bounded=True)
    await stand_in.start(tcp_port, http_port)
    try:
        yield Bus("the built-in stand-in, as no nsqd is on PATH", tcp_port, http_port)
    finally:
        await stand_in.close()


@asynccontextmanager
async def _nsqd(program: str, directory: Path, tcp_port: int, http_port: int) -> AsyncIterator[Bus]:
    flags = {
        "tcp-address": f"{HOST}:{tcp_port}",
        "http-address": f"{HOST}:{http_port}",
        "broadcast-address": HOST,
        "data-path": directory,
        "log-level": "warn",
    }
    command = [sys.executable, "-Ic", _KEEPER, program, *(f"--{k}={v}" for k, v in flags.items())]
    log = directory / "nsqd.log"
    # In a session of its own it misses Ctrl-C, and so outlasts the daemon's last batch.
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stderr=output, start_new_session=True
        ) as keeper,
    ):
        for _ in range(START_WAIT_SECONDS * 50):
            if keeper.poll() is not None or _listens(http_port):
                break
            await asyncio.sleep(0.02)
        if keeper.poll() is not None or not _listens(http_port):
            raise Unavailable(f"{program} did not start: {log.read_text().strip()[-300:]}")
        yield Bus(f"the real nsqd, {program}", tcp_port, http_port)


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False
