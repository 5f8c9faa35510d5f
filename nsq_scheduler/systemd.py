"""Tells systemd that the node has started, how it is, and that it still makes progress."""

import asyncio
import socket
import time
from contextlib import suppress

from systemd_watchdog.systemd_watchdog import WatchDog

from .engine.engine import Engine

#: Seconds. A wrong password shows by then and fails the start; an outage must not fail it.
READY_WAIT = 5


class _Notifier(WatchDog):
    def stopping(self) -> None:
        """This also ends the watchdog, which runs that are finishing would outlast."""
        self._send("STOPPING=1\nSTATUS=stopping\n")

    def _send(self, msg: str) -> None:
        with suppress(OSError):  # A manager that is busy or re-executing must not stop timers.
            super()._send(msg)


async def report_to_systemd(engine: Engine) -> None:
    """Runs until it is cancelled, which means that the node is stopping."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)
        systemd = _Notifier(channel)
        if not systemd.is_enabled:
            await asyncio.Event().wait()
        try:
            give_up_at = time.monotonic() + READY_WAIT
            while engine.problems and time.monotonic() < give_up_at:
                await asyncio.sleep(0.02)
            systemd.ready()
            while True:
                _report(systemd, engine)
                await asyncio.sleep(min(systemd.timeout_td.total_seconds() / 4, 1))
        finally:
            systemd.stopping()


def _report(systemd: _Notifier, engine: Engine) -> None:
    status = "; ".join(f"{part}: {problem}" for part, problem in engine.problems.items())
    if engine.health.stuck:
        status = f"stuck; {status}"
    else:
        systemd.notify()
    # On one line, since each line is an instruction to systemd.
    systemd.status(" ".join(status.split()) or "ready")
