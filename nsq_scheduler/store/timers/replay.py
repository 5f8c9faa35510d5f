"""Finds the timers that may have fired within a span of time.

It goes in order of serial, the one order that a timer keeps while it fires and changes.
"""

from sqlalchemy import and_, func, or_, select

from ..statements import Query, prefix_range, slot, through
from ..tables import Tables
from ..transaction import Transaction
from .rows import LANES, Lane
from .search import is_full

#: Less than any serial.
BEFORE_ALL = -1
_LAST_SERIAL = 2**63 - 1


class MayHaveFired:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    async def after(
        self, serial: int, since: int, until: int, prefix: str, window: int
    ) -> tuple[list[str], int | None]:
        """Their ids among the next `window` timers, and the last serial seen if more follow."""
        edge = await self._tx.rows(_edge, after=serial, skip=window - 1)
        last = edge[0][0] if edge else _LAST_SERIAL
        first, past = prefix_range(prefix)
        found = await self._tx.rows(
            _ids, after=serial, last=last, since=since, until=until, first=first, past=past
        )
        return [key.decode() for (key,) in found], last if edge else None


def _edge(t: Tables) -> Query:
    serial = t.timers.c.serial
    later = through(select(serial), t.timers).where(serial > slot("after"))
    return later.order_by(serial).limit(1).offset(slot("skip"))


def _ids(t: Tables) -> Query:
    c = t.timers.c
    is_live = c.lane.in_((*LANES["scheduled"], *LANES["paused"]))
    # A plain timer in any other lane has not fired. A timer that is over is dated by its end.
    fired = or_(
        and_(c.lane == Lane.FIRED, c.at.between(slot("since"), slot("until"))),
        and_(c.lane != Lane.FIRED, is_full(t.timers), or_(is_live, c.at >= slot("since"))),
    )
    query = through(select(c.id), t.timers).where(
        c.serial > slot("after"), c.serial <= slot("last")
    )
    # Not a comparison of the bare id, for which SQLite would read the index of ids.
    key = func.substr(c.id, 1)
    return query.where(fired, key >= slot("first"), key < slot("past")).order_by(c.serial)
