"""Commands by tag. Each tag has one row of them, which its timers obey whenever they are read.

One lock orders these commands against other work. Starting or firing a tagged timer takes it
shared, and storing a command by tag takes it exclusively. So once the command is committed, no
claim that missed it is still open, and the walk finds every timer that has not obeyed it.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import structlog
from sqlalchemy import ColumnElement, Table, Update, and_, select, tuple_, update

from ..model.timers.record import (
    NEWER_FORMATS,
    NewerRecord,
    decode_tag_commands,
    encode_tag_commands,
)
from ..model.timers.tag_commands import TagCommands
from .statements import Query, slot, slots, through
from .tables import Tables
from .transaction import Transaction

log = structlog.get_logger()

#: No tag is empty. So the empty tag's row of commands serves as the lock, and the timers listed
#: under the empty tag are those that a walk had to skip.
_LOCK = _SKIPPED = b""
#: Values of `pending`. A resume can make timers due, so its walk goes first.
_WALKED, _TO_WALK, _TO_RESUME = 0, 1, 2
#: The most walks that go on together. One statement holds all their records.
MAX_WALKS = 250

#: A tag and a timer's id.
Pair = tuple[bytes, bytes]


class Walk(NamedTuple):
    """A tag whose commands have been stored in its timers up to the id `reached`."""

    tag: bytes
    reached: bytes
    record: bytes


class Tags:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def lock_shared(self) -> None:
        await self._tx.post(_lock_shared)

    async def lock_exclusive(self) -> None:
        await self._tx.post(_lock_exclusive)

    async def commands(self, tags: Collection[str]) -> dict[str, TagCommands]:
        """Raises NewerRecord, since to ignore such a command could lose a cancel."""
        commands, newer = await self.readable_commands(tags)
        if newer:
            raise NewerRecord(f"a newer release stored a command for the tag {min(newer)!r}")
        return commands

    async def readable_commands(
        self, tags: Collection[str]
    ) -> tuple[dict[str, TagCommands], set[str]]:
        """The commands, and the tags whose commands a newer release wrote."""
        commands, newer = {}, set()
        keys = [tag.encode() for tag in tags]
        for key, record in await self._tx.rows(_commands, tags=keys) if keys else ():
            try:
                commands[key.decode()] = decode_tag_commands(record)
            except NewerRecord:
                log.warning("tag left for a newer release", tag=key.decode())
                newer.add(key.decode())
            except ValueError as error:
                log.error("stored tag command cannot be read", tag=key.decode(), cause=str(error))
        return commands, newer

    async def in_use(self, tags: Collection[str]) -> set[str]:
        """Those that at least one timer has."""
        found = {tag: await self._tx.prefetch(_any_timer, tag=tag.encode()) for tag in tags}
        await self._tx.flush()
        return {tag for tag, rows in found.items() if rows}

    async def write_commands(self, commands: Mapping[str, TagCommands], now: int) -> None:
        """Store them, and start their walks again. The exclusive lock must be held."""
        rows = [
            (tag.encode(), _urgency(each), now, b"", encode_tag_commands(each))
            for tag, each in commands.items()
        ]
        await self._tx.insert(
            self._tx.tables.tag_orders, rows, update=("pending", "at", "reached", "record")
        )

    async def is_walking(self) -> bool:
        """Whether a command by tag has yet to move some of its timers to their new lanes."""
        return bool(await self._pending(1))

    async def next_to_walk(self, limit: int) -> tuple[list[Walk], list[Pair]]:
        """The walks that have waited longest, and up to `limit` timers that they have yet to reach.

        Walks that have not begun are taken together, since most tags have few timers.
        """
        walks = await self._pending(MAX_WALKS)
        if not walks:
            return [], []
        after = walks[0].reached
        walks = walks[:1] if after else [walk for walk in walks if not walk.reached]
        tags = [walk.tag for walk in walks]
        return walks, list(await self._tx.rows(_ahead, tags=tags, after=after, most=limit))

    async def advance(self, walks: list[Walk], last: Pair | None, now: int) -> None:
        """Record that the walks have reached `last`, or their ends if it is None.

        The one that stopped midway goes to the back of the queue.
        """
        finished = [(walk.tag, walk.record) for walk in walks if last is None or walk.tag < last[0]]
        if finished:
            await self._tx.post(_finish, tags=[tag for tag, _ in finished], walks=finished)
        for walk in walks:
            if last and walk.tag == last[0]:
                same = [(walk.tag, walk.record)]
                await self._tx.post(_reach, tags=[walk.tag], walks=same, id=last[1], now=now)

    async def skipped(self, after: bytes, limit: int) -> list[bytes]:
        """Ids of timers that a walk could not change when it came to them."""
        found = await self._tx.rows(_ahead, tags=[_SKIPPED], after=after, most=limit)
        return [key for _, key in found]

    async def add_skipped(self, keys: Collection[bytes]) -> None:
        rows = [(_SKIPPED, key, 1) for key in keys]
        await self._tx.insert(self._tx.tables.tags, rows, ignore=True)

    async def remove_skipped(self, keys: Collection[bytes]) -> None:
        await self._tx.delete(self._tx.tables.tags, [(_SKIPPED, key) for key in keys])

    async def purge(self, before: int, limit: int) -> int:
        keys = await self._tx.find_and_lock(_old, "pending", limit, before=before)
        if keys and await self.skipped(b"", 1):  # A skipped timer may still need any of them.
            return 0
        await self._tx.delete(self._tx.tables.tag_orders, keys)
        return len(keys)

    async def _pending(self, limit: int) -> list[Walk]:
        resumes = await self._tx.prefetch(_pending, urgency=_TO_RESUME, most=limit)
        others = await self._tx.rows(_pending, urgency=_TO_WALK, most=limit)
        return [Walk(*row) for row in resumes or others]


def _urgency(commands: TagCommands) -> int:
    return _TO_RESUME if any(each.paused is False for each in commands) else _TO_WALK


def has_tag(tags: Table) -> ColumnElement[bool]:
    """For the rows of the timers that now have the tag in the slot `tag`."""
    return and_(tags.c.tag == slot("tag"), tags.c.former == 0)


def _lock_row(tables: Tables) -> Query:
    c = tables.tag_orders.c
    return through(select(c.pending).where(c.tag == _LOCK), tables.tag_orders)


def _lock_exclusive(tables: Tables) -> Query:
    return tables.dialect.lock(_lock_row(tables), shared=False)


def _lock_shared(tables: Tables) -> Query:
    return tables.dialect.lock(_lock_row(tables), shared=True)


def _commands(tables: Tables) -> Query:
    c = tables.tag_orders.c
    return select(c.tag, c.record).where(c.tag.in_(slots("tags")))


def _any_timer(tables: Tables) -> Query:
    return select(tables.tags.c.id).where(has_tag(tables.tags)).limit(1)


def _pending(tables: Tables) -> Query:
    c = tables.tag_orders.c
    query = select(c.tag, c.reached, c.record).where(c.pending == slot("urgency"))
    query = query.where((c.record < NEWER_FORMATS[0]) | (c.record >= NEWER_FORMATS[1]))
    return through(query, tables.tag_orders, "pending").order_by(c.at).limit(slot("most"))


def _ahead(tables: Tables) -> Query:
    c = tables.tags.c
    query = select(c.tag, c.id).where(c.tag.in_(slots("tags")), c.id > slot("after"))
    return query.order_by(c.tag, c.id).limit(slot("most"))


def _walks(tables: Tables) -> Update:
    c = tables.tag_orders.c
    # Comparing the record leaves alone a tag that has had another command meanwhile.
    same = tuple_(c.tag, c.record).in_(slots("walks"))
    return update(tables.tag_orders).where(c.tag.in_(slots("tags")), same)


def _finish(tables: Tables) -> Update:
    return _walks(tables).values(pending=_WALKED)


def _reach(tables: Tables) -> Update:
    return _walks(tables).values(reached=slot("id"), at=slot("now"))


def _old(tables: Tables) -> Query:
    c = tables.tag_orders.c
    return select(c.tag).where(c.pending == _WALKED, c.at < slot("before"), c.tag != _LOCK)
