"""A way to the scheduler, and the thread that it runs on."""

import asyncio
import os
import selectors
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from ..errors import Misconfigured
from .api import REQUEST_BYTES, Api
from .commands import Command
from .encoding import encode, groups
from .replies import Reply

T = TypeVar("T")

#: The most HTTP requests that one client has under way.
MAX_REQUESTS = 32


class Transport(ABC):
    @abstractmethod
    async def send(self, commands: list[Command]) -> list[Reply]: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def read(self, question: Callable[[Api], T]) -> T:
        raise Misconfigured("timers can be read only by a client made with over_http")


class OverHttp(Transport):
    def __init__(self, api: Api) -> None:
        self._api = api

    async def send(self, commands: list[Command]) -> list[Reply]:
        replies = []
        for group in groups(map(encode, commands), REQUEST_BYTES):
            replies += await asyncio.to_thread(self._api.commands, group, Reply)
        return replies

    async def read(self, question: Callable[[Api], T]) -> T:
        return await asyncio.to_thread(question, self._api)

    async def close(self) -> None:
        self._api.close()


class Background:
    """Keeps a transport on a loop of its own, so that no caller can starve its heartbeats.

    It starts on first use, and again after `close` or in a forked child.
    """

    def __init__(self, make: Callable[[], Transport]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._pid = 0

    def submit(self, work: Callable[[Transport], Coroutine[Any, Any, T]]) -> Future[T]:
        with self._lock:
            if self._pid != os.getpid():
                self._start()
            return asyncio.run_coroutine_threadsafe(work(self._transport), self._loop)

    def close(self) -> None:
        with self._lock:
            if self._pid == os.getpid():
                self._pid = 0
                self._loop.call_soon_threadsafe(self._closing.set)
                self._thread.join()

    def _start(self) -> None:
        self._transport = self._make()
        self._closing = asyncio.Event()
        # Not epoll: a forked child that cleaned up its copy would deafen the parent.
        self._loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        self._loop.set_default_executor(ThreadPoolExecutor(MAX_REQUESTS))
        self._thread = threading.Thread(target=self._run, name="nsq-scheduler", daemon=True)
        self._thread.start()
        self._pid = os.getpid()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())
            runner.run(self._transport.close())
