"""Starts a watcher for each column that WATCH or a model names."""

import asyncio
from collections import Counter

from ...engine.consumer import Consumer, Host
from ...errors import Misconfigured, SchedulerError
from .models import model_subjects
from .subject import configured_subjects
from .watcher import Watcher


class WatchConsumer(Consumer):
    """It reports no problem and no backlog, so a user's database can hold up no other timer."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        settings = host.settings
        subjects = [*configured_subjects(settings), *model_subjects(settings).values()]
        watches = Counter(subject.id for subject in subjects)
        for subject in subjects:
            if watches[subject.id] > 1:
                # They would share marks, and each would undo the other's.
                raise Misconfigured(
                    f"WATCH: {subject.table}.{subject.column} is watched twice; if these are "
                    "different databases, give each entry a name (a model: scheduler_name)"
                )
        self._watchers = [Watcher(host, subject) for subject in subjects]
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._tasks = [asyncio.create_task(watcher.run()) for watcher in self._watchers]

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def check(self) -> dict[str, str | SchedulerError]:
        findings = await asyncio.gather(*(watcher.check() for watcher in self._watchers))
        return {f"watch {place}": finding for place, finding in enumerate(findings, 1)}

    async def drain(self) -> None:
        await asyncio.gather(*(watcher.drain() for watcher in self._watchers))
