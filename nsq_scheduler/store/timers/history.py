"""Files away the older part of a timer's history, and reads it back.

New entries are written inside the timer's record, at no cost in rows. Commands and fires are filed
apart, in chunks, so that many of one never push out the last of the other.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sqlalchemy import Delete, delete, select

from ...model.timers import history
from ...model.timers.history import Commanded, Fired, Missed
from ...model.timers.record import decode_commands, decode_fires, encode_entries
from ...model.timers.timer import Timer
from ..statements import Cells, Query, slot, slots, through
from ..tables import Tables
from ..transaction import Transaction

#: The newest chunk is never trimmed, so this many of each kind are kept however old they are.
CHUNK_ENTRIES = 20
KEPT_ENTRIES = 1000

#: The slots are a ring, so that a new chunk replaces the oldest.
_SLOTS = KEPT_ENTRIES // CHUNK_ENTRIES
_COMMANDS, _FIRES = 0, 1

#: Entries, oldest first, each with its number among those of its kind.
Commands = list[tuple[int, Commanded]]
Fires = list[tuple[int, Fired | Missed]]


class History:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._keep_ms = tx.keep_finished_ms
        self._unsaved: defaultdict[int, list[tuple[bytes, int, int, int, int, bytes]]]
        self._unsaved = defaultdict(list)

    async def read(self, timer: Timer, now: int) -> tuple[Commands, Fires]:
        """All that is kept of a timer's history."""
        recent = timer.history
        kinds: tuple[list[tuple[int, Any]], ...] = ([], [])
        filed = (recent.commands_filed, recent.fires_filed)
        if any(filed):
            for kind, first, chunk in await self._tx.rows(_chunks, id=timer.id.encode()):
                if first < filed[kind]:  # Else it was filed after the timer was read.
                    decode = decode_fires if kind == _FIRES else decode_commands
                    kinds[kind].extend(enumerate(decode(chunk), first))
        kinds[_COMMANDS].extend(enumerate(recent.commands, recent.commands_filed))
        kinds[_FIRES].extend(enumerate(recent.fires, recent.fires_filed))

        # Trimming goes by whole chunks, and only as one is filed. This makes it exact.
        by_age = sorted((e.at, kind, n) for kind, each in enumerate(kinds) for n, e in each)
        oldest = max([(now - self._keep_ms, 0, 0), *by_age[-KEPT_ENTRIES : -KEPT_ENTRIES + 1]])
        commands, fires = (
            [(n, e) for n, e in each[:-CHUNK_ENTRIES] if (e.at, kind, n) >= oldest]
            + each[-CHUNK_ENTRIES:]
            for kind, each in enumerate(kinds)
        )
        return commands, fires

    def file(self, key: bytes, recent: history.History) -> None:
        """Move whole chunks out of a timer's history. `save` writes them."""
        recent.commands_filed = self._cut(key, _COMMANDS, recent.commands, recent.commands_filed)
        recent.fires_filed = self._cut(key, _FIRES, recent.fires, recent.fires_filed)

    async def save(self) -> None:
        tx = self._tx
        while self._unsaved:
            kind, chunks = self._unsaved.popitem()
            before = min(at for _, _, _, _, at, _ in chunks) - self._keep_ms
            await tx.post(_trim, ids={key for key, *_ in chunks}, kind=kind, before=before)
            # Very many chunks come round to the same slot, and a statement may write it only once.
            rows: list[Cells] = list({chunk[:3]: chunk for chunk in chunks}.values())
            await tx.insert(tx.tables.history, rows, update=("first", "at", "entries"))

    async def forget(self, keys: Collection[bytes]) -> None:
        await self._tx.post(_forget, ids=keys)

    def _cut(self, key: bytes, kind: int, entries: list[Any], filed: int) -> int:
        # The newest entry stays, since it may yet be corrected.
        while len(entries) > CHUNK_ENTRIES:
            chunk = entries[:CHUNK_ENTRIES]
            del entries[:CHUNK_ENTRIES]
            place, at = filed // CHUNK_ENTRIES % _SLOTS, max(entry.at for entry in chunk)
            self._unsaved[kind].append((key, kind, place, filed, at, encode_entries(chunk)))
            filed += CHUNK_ENTRIES
        return filed


def _chunks(tables: Tables) -> Query:
    c = tables.history.c
    query = select(c.kind, c.first, c.entries).where(c.id == slot("id")).order_by(c.first)
    return through(query, tables.history)


def _forget(tables: Tables) -> Delete:
    table = tables.history
    return through(delete(table), table).where(table.c.id.in_(slots("ids")))


def _trim(tables: Tables) -> Delete:
    c = tables.history.c
    return _forget(tables).where(c.kind == slot("kind"), c.at < slot("before"))
