"""Turns records into timers, as they stand once the commands for their tags are obeyed."""

from collections.abc import Collection, Iterable, Mapping

import structlog

from ...errors import Unavailable
from ...model.ordering.stamp import Stamp
from ...model.timers import tag_commands
from ...model.timers.record import NewerRecord, decode_plain
from ...model.timers.tag_commands import TagCommands
from ...model.timers.timer import Timer
from ..tags import Tags
from .records import BATCH_BYTES as BATCH_BYTES
from .records import Records
from .rows import DUE, PlainRow, Row, Stored, stored_row

log = structlog.get_logger()


class TimerReads(Records):
    """With `lock_tags`, no command for the timers' tags can commit until this transaction ends."""

    async def lock(self, ids: Iterable[str], skip_held: bool = False) -> dict[str, Row]:
        """Lock timers, in key order. An unknown id gets a blank row; see also `read`.

        Those that a newer release wrote are left out. With `skip_held`, so are those that another
        transaction holds.
        """
        keys = dict.fromkeys(map(str.encode, ids))
        found = await (self.try_lock(keys) if skip_held else self.read_records(keys, lock=True))
        return await self.rows_by_id(keys, *found)

    async def read(self, ids: Iterable[str], lock_tags: bool = False) -> dict[str, Row]:
        """Rows in the order of `ids`. Past BATCH_BYTES some are left out, but never the first.

        Those that a newer release wrote raise Unavailable, or with `lock_tags` are left out.
        """
        keys = dict.fromkeys(map(str.encode, ids))
        stored, left_out = await self.read_records(keys)
        rows, newer = await self.as_full(stored, lock_tags)
        if newer and not lock_tags:
            raise Unavailable(f"a newer release stored the timer {newer[0]!r}; upgrade this node")
        return _by_id(keys, rows, left_out.union(map(str.encode, newer)))

    async def rows_by_id(
        self, keys: Iterable[bytes], stored: Iterable[Stored], left_out: Collection[bytes] = ()
    ) -> dict[str, Row]:
        """The second half of `lock`."""
        rows, newer = await self.as_full(stored)
        if newer:
            log.warning("timers left for a newer release", count=len(newer), id=newer[0])
        return _by_id(keys, rows, {*left_out, *map(str.encode, newer)})

    async def as_plain(
        self, stored: Iterable[Stored], lock_tags: bool = False, take_cancels: bool = False
    ) -> tuple[list[PlainRow], list[Stored]]:
        """The live plain timers that no command by tag has changed, and the rest.

        With `take_cancels`, those that can stay plain under a cancel by tag come with that cancel.
        """
        rows, rest = [], []
        for each in stored:
            if each[2] == DUE and (plain := decode_plain(each[4])):
                rows.append(PlainRow(each[1].decode(), plain, each))
            else:
                rest.append(each)
        names = {tag for row in rows for tag in row.plain.tags}
        commands, newer = await self._tag_commands(names, lock_tags) if names else ({}, set())
        if not (commands or newer):
            return rows, rest
        still_plain = []
        for row in rows:
            plain = row.plain
            if newer.isdisjoint(plain.tags) and (
                (take_cancels and plain.take_tag_cancel(commands))
                or not has_later_command(plain.first_stamp, plain.tags, commands)
            ):
                still_plain.append(row)
            else:
                rest.append(row.stored)
        return still_plain, rest

    async def as_full(
        self, stored: Iterable[Stored], lock_tags: bool = False
    ) -> tuple[list[Row], list[str]]:
        """The rows, and the ids of the timers that need a newer release."""
        rows, too_new = [], []
        for each in stored:
            try:
                rows.append(stored_row(*each))
            except NewerRecord:
                too_new.append(each[1].decode())
        tagged = [(row, row.tags + row.former_tags) for row in rows if row.tags or row.former_tags]
        if not tagged:
            return rows, too_new
        names = {tag for _, tags in tagged for tag in tags}
        commands, newer = await self._tag_commands(names, lock_tags)
        for row, tags in tagged:
            if not newer.isdisjoint(tags):
                too_new.append(row.timer.id)
            elif not commands.keys().isdisjoint(tags):
                tag_commands.obey(row.timer, commands)
                row.obeyed = True
        left_out = set(too_new)
        return [row for row in rows if row.timer.id not in left_out], too_new

    async def _tag_commands(
        self, names: set[str], lock: bool
    ) -> tuple[dict[str, TagCommands], set[str]]:
        tags = Tags(self._tx)
        if lock:
            await tags.lock_shared()
        return await tags.readable_commands(names)


def has_later_command(
    start: Stamp, tags: Iterable[str], commands: Mapping[str, TagCommands]
) -> bool:
    """Whether one of these tags has a command that is later than the start."""
    return any(commands[tag][-1].stamp > start for tag in tags if commands.get(tag))


def _by_id(keys: Iterable[bytes], rows: list[Row], left_out: Collection[bytes]) -> dict[str, Row]:
    """In the order of `keys`: the rows, and a blank one for each key that is not stored."""
    by_key = {row.key: row for row in rows}
    wanted = [(key.decode(), key) for key in keys if key not in left_out]
    return {name: by_key.get(key) or Row(Timer(name), key) for name, key in wanted}
