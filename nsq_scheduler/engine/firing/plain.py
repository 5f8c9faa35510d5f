"""Fires plain timers whose action is a message. A test holds it to the same results as `full`."""

from collections import defaultdict
from collections.abc import Collection

from ...model.action import Message
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...store.timers import PlainRow, Row, Stored
from ...store.timers.rows import FIRED, stored_row
from .batch import Batch
from .full import read_action


class PlainFires:
    def __init__(self, batch: Batch, catalog: Catalog) -> None:
        self._batch = batch
        self._catalog = catalog
        self._rows: list[PlainRow] = []
        self._fires: list[Fire] = []

    async def advance(self, rows: list[PlainRow]) -> list[Stored]:
        """Mark the timers as fired. Returns those that need the full form, because of a run."""
        by_action, rest, now = defaultdict(list), [], self._batch.now
        for row in rows:
            by_action[row.plain.action].append(row)
        for spec, alike in by_action.items():
            action = read_action(self._catalog, spec)
            if isinstance(action, Message):
                fires = [row.plain.fire(row.id, now) for row in alike]
                if on_traced := self._batch.tx.on_traced:
                    for fire in [each for each in fires if each.trace]:
                        on_traced(fire, False)
                self._batch.add(action, fires, [row.stored[3] for row in alike])
                self._rows += alike
                self._fires += fires
            else:
                rest += [row.stored for row in alike]
        if self._rows:
            await self._batch.tx.session.timers.mark_fired(self._rows, now)
        return rest

    def as_full(self, ids: Collection[str]) -> list[Row]:
        """Those of its timers, as they are after the fire. Their end is yet to be announced."""
        rows = []
        for serial, key, _, _, record in [row.stored for row in self._rows if row.id in ids]:
            rows.append(stored_row(serial, key, FIRED, self._batch.now, record))
            rows[-1].ending = None
        return rows

    def announce(self, refused: Collection[str]) -> None:
        batch = self._batch
        for fire in self._fires if batch.tx.has_all_events else ():
            if fire.timer_id not in refused:
                batch.announce(fire, "")
                batch.tx.announce_id(fire.timer_id, "", "timer:completed", batch.now, state="done")
