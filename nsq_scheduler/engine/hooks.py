"""Calls users' `@on` hooks. Each has a thread of its own, so a slow one holds up nothing."""

import asyncio
import inspect
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import structlog

from ..tasks import Hook

log = structlog.get_logger()

Event = dict[str, Any]

#: A hook that falls this many events behind misses the newer ones.
MAX_WAITING_EVENTS = 10_000
#: How long hooks get, in all, to catch up when the daemon stops.
CLOSE_WAIT_SECONDS = 2.0


class _Listener(threading.Thread):
    def __init__(self, hook: Hook) -> None:
        super().__init__(name=getattr(hook.function, "__qualname__", hook.event), daemon=True)
        self._hook = hook
        self.events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._behind = False

    def offer(self, event: Event) -> None:
        waiting = self.events.qsize()
        if waiting < MAX_WAITING_EVENTS:
            self._behind = self._behind and waiting > 0
            self.events.put(dict(event))
        elif not self._behind:
            self._behind = True
            log.warning("hook is too slow and misses events", hook=self.name)

    def run(self) -> None:
        with asyncio.Runner() as runner:
            while (event := self.events.get()) is not None:
                try:
                    if inspect.iscoroutine(result := self._hook.function(event)):
                        runner.run(result)
                except BaseException:
                    log.exception("hook failed", hook=self.name)


class Hooks:
    def __init__(self, hooks: Iterable[Hook]) -> None:
        self._listeners: dict[str, list[_Listener]] = defaultdict(list)
        for hook in hooks:
            listener = _Listener(hook)
            listener.start()
            self._listeners[hook.event].append(listener)

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def dispatch(self, event: Event) -> None:
        for listener in self._listeners.get(event["event"], ()):
            listener.offer(event)

    async def close(self) -> None:
        deadline = time.monotonic() + CLOSE_WAIT_SECONDS
        listeners = [listener for group in self._listeners.values() for listener in group]
        for listener in listeners:
            listener.events.put(None)
        for listener in listeners:
            await asyncio.to_thread(listener.join, max(deadline - time.monotonic(), 0))
