"""The blocking client and the async one. They differ only in how they wait."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Self, Unpack

import msgspec

from .api import DEFAULT_URL, Api, NotFound, timer_path
from .checks import check_table, check_topic
from .commands import Batch, Command, Commands, Name, R
from .encoding import Time, given, moment, several
from .history import Entry, RawPage, history_page
from .over_table import OverTable
from .replay import Replayed, ReplayFilter, replay
from .replies import Rejected, Reply, State, Timer
from .runs import Run, RunFilter, Selection, Verb, by_hand, run_page, select
from .tags import Pause, PausePage, is_erasing, pause_page
from .transport import OnDemand, OnOwnLoop, OverHttp, Transport


class _Base(Commands[R]):
    def __init__(self, transport: Callable[[], Transport]) -> None:
        self._transport = OnDemand(transport)

    @classmethod
    def over_http(
        cls, url: str | None = None, *, token: str | None = None, timeout: float = 30
    ) -> Self:
        """The defaults are SCHEDULER_URL and API_TOKEN. A call returns after the commit."""
        address = url or os.environ.get("SCHEDULER_URL") or DEFAULT_URL
        secret = os.environ.get("API_TOKEN") if token is None else token
        return cls(lambda: OverHttp(Api(address, secret, timeout), issubclass(cls, Client)))

    @classmethod
    def over_nsq(
        cls,
        nsqd: str | Iterable[str] = (),
        *,
        lookupd: str | Iterable[str] = (),
        topic: str = "scheduler",
        wait: bool = False,
        reply_topic: str | None = None,
        timeout: float = 10,
        tls: ssl.SSLContext | None = None,
        auth_secret: str | None = None,
    ) -> Self:
        """A call returns once nsqd has the command or, with `wait`, after the commit."""
        # Loaded here, so that users of HTTP alone do not pay for pynsq and tornado.
        from ..bus.config import BusConfig
        from ..settings import split_address
        from .over_nsq import OverNsq, log

        check_topic("topic", topic)
        if reply_topic:
            check_topic("reply_topic", reply_topic)
        lookupds = tuple(several(lookupd) or ())
        named = several(nsqd) or ([] if lookupds else ["127.0.0.1"])
        addresses = tuple(map(split_address, named))
        config = BusConfig(addresses, lookupds, tls=tls, auth_secret=auth_secret, log=log)
        return cls(lambda: OnOwnLoop(OverNsq(config, topic, wait, reply_topic, timeout)))

    @classmethod
    def over_table(cls, connection: Any, *, table: str = "scheduler_commands") -> Self:
        """A call inserts a row, which takes effect when the caller commits.

        `connection` is a SQLAlchemy connection or session, or a driver's connection.
        """
        check_table(table)
        transport = OverTable(connection, table, issubclass(cls, Client))
        return cls(lambda: transport)

    def _get(self, id: Name) -> Future[Timer | None]:
        def get(api: Api) -> Timer | None:
            try:
                return api.get(timer_path(id), Timer)
            except NotFound:
                return None

        return self._transport().ask(get)

    def _page(
        self, cursor: str | None, due_since: Time | None, due_until: Time | None, **filters: Any
    ) -> Future[tuple[list[Timer], str | None]]:
        span = given(due_since=due_since, due_until=due_until)
        filters |= {name: moment(time) for name, time in span.items()}

        def read(api: Api) -> tuple[list[Timer], str | None]:
            page = api.page(cursor, **filters)
            return [msgspec.json.decode(raw, type=Timer) for raw in page.timers], page.cursor

        return self._transport().ask(read)

    def _pause_page(self, tag: Name, cursor: str | None) -> Future[PausePage]:
        return self._transport().ask(lambda api: pause_page(api, tag, cursor))

    def _is_erasing(self, tag: Name) -> Future[bool]:
        return self._transport().ask(lambda api: is_erasing(api, tag))

    def _run_page(
        self, filters: RunFilter, cursor: str | None
    ) -> Future[tuple[list[Run], str | None]]:
        return self._transport().ask(lambda api: run_page(api, filters, cursor))

    def _history_page(
        self, id: Name, since: Time | None, until: Time | None, cursor: str | None
    ) -> Future[RawPage]:
        return self._transport().ask(lambda api: history_page(api, id, since, until, cursor))

    def _replay(
        self, since: Time, until: Time, filters: ReplayFilter, dry_run: bool
    ) -> Future[Replayed]:
        span = {"since": since, "until": until}
        return self._transport().ask(lambda api: replay(api, {**span, **filters}, dry_run))

    def _select(self, verb: Verb, filters: RunFilter) -> Future[Selection]:
        return self._transport().ask(lambda api: select(api, verb, filters))

    def _by_hand(self, verb: Verb, run: int | Selection | None, filters: RunFilter) -> Future[int]:
        return self._transport().ask(lambda api: by_hand(api, verb, run, filters))


class Client(_Base[Reply]):
    """Make one with `over_nsq`, `over_http` or `over_table`. Threads may share it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def send(self, batch: Batch) -> list[Reply]:
        return self._send(list(batch))

    def get(self, id: Name) -> Timer | None:
        return self._get(id).result()

    def timers(
        self,
        *,
        state: State | None = None,
        tag: Name | None = None,
        prefix: str | None = None,
        due_since: Time | None = None,
        due_until: Time | None = None,
    ) -> Iterator[Timer]:
        cursor = None
        while True:
            page = self._page(cursor, due_since, due_until, state=state, tag=tag, prefix=prefix)
            timers, cursor = page.result()
            yield from timers
            if cursor is None:
                return

    def pauses(self, tag: Name) -> Iterator[Pause]:
        """Those that a resume by this tag would lift, though a pause by it did not make them."""
        cursor = None
        while True:
            page = self._pause_page(tag, cursor).result()
            yield from page.pauses
            if (cursor := page.cursor) is None:
                return

    def is_erasing(self, tag: Name) -> bool:
        """Whether an erase by this tag is still under way."""
        return self._is_erasing(tag).result()

    def history(
        self, id: Name, *, since: Time | None = None, until: Time | None = None
    ) -> Iterator[Entry]:
        """Newest first. Raises NotFound."""
        cursor = None
        while True:
            page = self._history_page(id, since, until, cursor).result()
            yield from page.entries()
            if (cursor := page.cursor) is None:
                return

    def runs(self, **filters: Unpack[RunFilter]) -> Iterator[Run]:
        cursor = None
        while True:
            runs, cursor = self._run_page(filters, cursor).result()
            yield from runs
            if cursor is None:
                return

    def select_runs(self, verb: Verb, **filters: Unpack[RunFilter]) -> Selection:
        """The runs that `retry` or `dismiss` would change. It changes nothing."""
        return self._select(verb, filters).result()

    def retry(self, run: int | Selection | None = None, **filters: Unpack[RunFilter]) -> int:
        """One run by its id, a selection, or the failed runs that match. Returns how many."""
        return self._by_hand("retry", run, filters).result()

    def dismiss(self, run: int | Selection | None = None, **filters: Unpack[RunFilter]) -> int:
        return self._by_hand("dismiss", run, filters).result()

    def replay(
        self, since: Time, until: Time, *, dry_run: bool = False, **filters: Unpack[ReplayFilter]
    ) -> Replayed:
        """Publish again what fired in that span. It returns once nsqd has it all."""
        return self._replay(since, until, filters, dry_run).result()

    def _take(self, command: Command) -> Reply:
        return self._send([command])[0]

    def _send(self, commands: list[Command]) -> list[Reply]:
        return _accepted(self._transport().send(commands).result())


class AsyncClient(_Base[Coroutine[Any, Any, Reply]]):
    """Make one with `over_nsq`, `over_http` or `over_table`. It is tied to no event loop."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.to_thread(self._transport.close)

    async def send(self, batch: Batch) -> list[Reply]:
        return await self._send(list(batch))

    async def get(self, id: Name) -> Timer | None:
        return await asyncio.wrap_future(self._get(id))

    async def timers(
        self,
        *,
        state: State | None = None,
        tag: Name | None = None,
        prefix: str | None = None,
        due_since: Time | None = None,
        due_until: Time | None = None,
    ) -> AsyncIterator[Timer]:
        cursor = None
        while True:
            page = self._page(cursor, due_since, due_until, state=state, tag=tag, prefix=prefix)
            timers, cursor = await asyncio.wrap_future(page)
            for timer in timers:
                yield timer
            if cursor is None:
                return

    async def pauses(self, tag: Name) -> AsyncIterator[Pause]:
        cursor = None
        while True:
            page = await asyncio.wrap_future(self._pause_page(tag, cursor))
            for pause in page.pauses:
                yield pause
            if (cursor := page.cursor) is None:
                return

    async def is_erasing(self, tag: Name) -> bool:
        return await asyncio.wrap_future(self._is_erasing(tag))

    async def history(
        self, id: Name, *, since: Time | None = None, until: Time | None = None
    ) -> AsyncIterator[Entry]:
        cursor = None
        while True:
            page = await asyncio.wrap_future(self._history_page(id, since, until, cursor))
            for entry in page.entries():
                yield entry
            if (cursor := page.cursor) is None:
                return

    async def runs(self, **filters: Unpack[RunFilter]) -> AsyncIterator[Run]:
        cursor = None
        while True:
            runs, cursor = await asyncio.wrap_future(self._run_page(filters, cursor))
            for run in runs:
                yield run
            if cursor is None:
                return

    async def select_runs(self, verb: Verb, **filters: Unpack[RunFilter]) -> Selection:
        return await asyncio.wrap_future(self._select(verb, filters))

    async def retry(self, run: int | Selection | None = None, **filters: Unpack[RunFilter]) -> int:
        return await asyncio.wrap_future(self._by_hand("retry", run, filters))

    async def dismiss(
        self, run: int | Selection | None = None, **filters: Unpack[RunFilter]
    ) -> int:
        return await asyncio.wrap_future(self._by_hand("dismiss", run, filters))

    async def replay(
        self, since: Time, until: Time, *, dry_run: bool = False, **filters: Unpack[ReplayFilter]
    ) -> Replayed:
        return await asyncio.wrap_future(self._replay(since, until, filters, dry_run))

    async def _take(self, command: Command) -> Reply:
        return (await self._send([command]))[0]

    async def _send(self, commands: list[Command]) -> list[Reply]:
        return _accepted(await self._transport().send_async(commands))


def _accepted(replies: list[Reply]) -> list[Reply]:
    for reply in replies:
        if reply.error:
            raise Rejected(reply.error, replies)
    return replies
