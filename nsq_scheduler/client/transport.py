"""The ways to the scheduler, and the threads that they run on."""

import asyncio
import os
import selectors
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from ..errors import Misconfigured
from .api import REQUEST_BYTES, Api
from .commands import Command
from .encoding import encode, groups
from .replies import Reply

T = TypeVar("T")

#: The most HTTP requests that one async client has under way.
MAX_REQUESTS = 32


class Transport(ABC):
    @abstractmethod
    def send(self, commands: list[Command]) -> Future[list[Reply]]: ...

    async def send_async(self, commands: list[Command]) -> list[Reply]:
        return await asyncio.wrap_future(self.send(commands))

    @abstractmethod
    def close(self) -> None: ...

    def ask(self, question: Callable[[Api], T]) -> Future[T]:
        raise Misconfigured("timers can be read only by a client made with over_http")


class OverHttp(Transport):
    """A caller that blocks anyway makes the request on its own thread."""

    def __init__(self, api: Api, blocking: bool) -> None:
        self._api = api
        self._threads = None if blocking else ThreadPoolExecutor(MAX_REQUESTS)

    def send(self, commands: list[Command]) -> Future[list[Reply]]:
        requests = groups(map(encode, commands), REQUEST_BYTES)
        return self.ask(lambda api: [r for texts in requests for r in api.commands(texts, Reply)])

    def ask(self, question: Callable[[Api], T]) -> Future[T]:
        if self._threads:
            return self._threads.submit(question, self._api)
        answered: Future[T] = Future()
        answered.set_result(question(self._api))
        return answered

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        self._api.close()


class _AsyncSender(Protocol):
    async def send(self, commands: list[Command]) -> list[Reply]: ...

    async def close(self) -> None: ...


class OnOwnLoop(Transport):
    """Keeps a sender on a loop of its own, so that no caller can starve its heartbeats."""

    def __init__(self, sender: _AsyncSender) -> None:
        self._sender = sender
        self._closing = asyncio.Event()
        # Not epoll: a forked child that cleaned up its copy would deafen the parent.
        self._loop = asyncio.SelectorEventLoop(selectors.PollSelector())
        self._thread = threading.Thread(target=self._run, name="nsq-scheduler", daemon=True)
        self._thread.start()

    def send(self, commands: list[Command]) -> Future[list[Reply]]:
        return asyncio.run_coroutine_threadsafe(self._sender.send(commands), self._loop)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())
            runner.run(self._sender.close())


class OnDemand:
    """Makes a transport on first use, and again after `close` or in a forked child."""

    def __init__(self, make: Callable[[], Transport]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._pid = 0

    def __call__(self) -> Transport:
        with self._lock:
            if self._pid != os.getpid():
                self._transport, self._pid = self._make(), os.getpid()
            return self._transport

    def close(self) -> None:
        with self._lock:
            if self._pid == os.getpid():
                self._pid = 0
                self._transport.close()
