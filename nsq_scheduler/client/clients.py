"""The blocking client and the async one. They differ only in how they wait."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Self, TypeVar, Unpack

from .api import DEFAULT_URL, PAGE, Api, Listing, NotFound, timer_listing, timer_path
from .checks import check_table, check_topic
from .commands import Batch, Command, Commands, Name, R
from .encoding import Time, moments, several
from .history import Entry, history_listing
from .over_table import OverTable
from .replay import Replayed, ReplayFilter, replay
from .replies import Rejected, Reply, State, Timer
from .runs import Run, RunFilter, Selection, Verb, by_hand, run_listing, select
from .tags import Pause, is_erasing, pause_listing
from .transport import OnDemand, OnOwnLoop, OverHttp, Transport

T = TypeVar("T")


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

    def _page(self, listing: Listing[T], cursor: str | None) -> Future[tuple[list[T], str | None]]:
        def read(api: Api) -> tuple[list[T], str | None]:
            texts, following = api.page(listing, cursor)
            return listing.decode(texts), following

        return self._transport().ask(read)

    def _is_erasing(self, tag: Name) -> Future[bool]:
        return self._transport().ask(lambda api: is_erasing(api, tag))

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
        span = moments(due_since=due_since, due_until=due_until)
        return self._items(timer_listing(PAGE, state=state, tag=tag, prefix=prefix, **span))

    def pauses(self, tag: Name) -> Iterator[Pause]:
        """Those that a resume by this tag would lift, though a pause by it did not make them."""
        return self._items(pause_listing(tag))

    def is_erasing(self, tag: Name) -> bool:
        """Whether an erase by this tag is still under way."""
        return self._is_erasing(tag).result()

    def history(
        self, id: Name, *, since: Time | None = None, until: Time | None = None
    ) -> Iterator[Entry]:
        """Newest first. Raises NotFound."""
        return self._items(history_listing(id, since, until))

    def runs(self, **filters: Unpack[RunFilter]) -> Iterator[Run]:
        return self._items(run_listing(filters))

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

    def _items(self, listing: Listing[T]) -> Iterator[T]:
        cursor = None
        while True:
            items, cursor = self._page(listing, cursor).result()
            yield from items
            if cursor is None:
                return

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

    def timers(
        self,
        *,
        state: State | None = None,
        tag: Name | None = None,
        prefix: str | None = None,
        due_since: Time | None = None,
        due_until: Time | None = None,
    ) -> AsyncIterator[Timer]:
        span = moments(due_since=due_since, due_until=due_until)
        return self._items(timer_listing(PAGE, state=state, tag=tag, prefix=prefix, **span))

    def pauses(self, tag: Name) -> AsyncIterator[Pause]:
        return self._items(pause_listing(tag))

    async def is_erasing(self, tag: Name) -> bool:
        return await asyncio.wrap_future(self._is_erasing(tag))

    def history(
        self, id: Name, *, since: Time | None = None, until: Time | None = None
    ) -> AsyncIterator[Entry]:
        return self._items(history_listing(id, since, until))

    def runs(self, **filters: Unpack[RunFilter]) -> AsyncIterator[Run]:
        return self._items(run_listing(filters))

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

    async def _items(self, listing: Listing[T]) -> AsyncIterator[T]:
        cursor = None
        while True:
            items, cursor = await asyncio.wrap_future(self._page(listing, cursor))
            for item in items:
                yield item
            if cursor is None:
                return

    async def _take(self, command: Command) -> Reply:
        return (await self._send([command]))[0]

    async def _send(self, commands: list[Command]) -> list[Reply]:
        return _accepted(await self._transport().send_async(commands))


def _accepted(replies: list[Reply]) -> list[Reply]:
    for reply in replies:
        if reply.error:
            raise Rejected(reply.error, replies)
    return replies
