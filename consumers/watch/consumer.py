"""Starts a watcher for each column that WATCH or a model names."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import Any

from ...engine.consumer import Consumer, Host
from ...errors import Misconfigured, SchedulerError
from .lease import Lease
from .models import model_watches
from .watch import configured_watches
from .watcher import Watcher


class WatchConsumer(Consumer):
    """It reports no problem and no backlog, so a user's database can hold up no other timer."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        settings = host.settings
        watches = [*configured_watches(settings), *model_watches(settings).values()]
        identities = Counter(watch.identity for watch in watches)
        for identity, count in identities.items():
            if count > 1:
                # They would share marks, and each would undo the other's.
                raise Misconfigured(
                    f"WATCH: {identity.table}.{identity.column} is watched twice; if these are "
                    "different databases, give each entry a name (a model: scheduler_name)"
                )
        self._watchers = [
            Watcher(host, watch, Lease(host, watch.identity, identities)) for watch in watches
        ]
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._tasks = [asyncio.create_task(watcher.run()) for watcher in self._watchers]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(watcher.close() for watcher in self._watchers))

    async def check(self) -> dict[str, str | SchedulerError]:
        store = self.host.store
        with suppress(SchedulerError):  # `check` reports on the store separately.
            if self._watchers and await store.probe():
                await store.open()
        try:
            findings = await asyncio.gather(*(watcher.check() for watcher in self._watchers))
        finally:
            await store.close()
        return {f"watch {place}": finding for place, finding in enumerate(findings, 1)}

    async def drain(self) -> None:
        await asyncio.gather(*(watcher.drain() for watcher in self._watchers))

    def watches(self) -> list[dict[str, Any]]:
        return [watcher.show() for watcher in self._watchers]

    async def watch(self, id: str) -> dict[str, Any] | None:
        found = next((watcher for watcher in self._watchers if watcher.id == id), None)
        return await found.show_in_full() if found else None
