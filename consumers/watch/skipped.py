"""Finds the rows that cannot fire, and keeps a count and a sample of them for people."""

import msgspec
import structlog

from ...engine.threads import off_loop
from ...store.watch.column import Cell, Rows, Source, WatchedColumn
from ...store.watch.marks import MAX_KEY_BYTES
from .dates import Dates
from .watch import show_key

log = structlog.get_logger()

#: The most skipped rows of one column that are shown, and the most that are logged.
SAMPLE_ROWS = 20
#: The rows that one poll counts.
COUNT_ROWS = 1000

#: Date values by packed key. None stands for no date.
Values = dict[bytes, Cell | None]


class SkippedRows:
    def __init__(self, source: Source, column: WatchedColumn, dates: Dates) -> None:
        self._source = source
        self._column = column
        self._dates = dates
        #: Why each row of the sample is skipped, by key.
        self._causes: dict[Cell, str] = {}
        self._logged: set[Cell] = set()
        #: The result of the last whole pass over the table, and of the current one so far.
        self._total = self._counted = 0
        self._cursor: Cell | None = None
        self._table_changed = True

    def show(self) -> dict[str, object]:
        sample = [{"id": _label(key), "cause": cause} for key, cause in self._causes.items()]
        return {"skipped": sample, "skipped_count": max(self._total, self._counted, len(sample))}

    def by_key(self, rows: Rows) -> Values:
        """Records the rows that are skipped. One whose key is unusable gets no value."""
        return self._check(rows)[0]

    async def recheck(self) -> None:
        """Call it when the table has changed. Drops from the sample the rows that are now fine."""
        self._table_changed = True
        if keys := list(self._causes):
            rows, _ = await off_loop(self._column.by_key, keys)
            self._causes.clear()
            self._total -= len(keys) - self._check(rows)[1]

    async def count_more(self) -> None:
        """Count the next rows. The search for due rows cannot, as it leaves out future dates."""
        if self._cursor is None and not self._table_changed:
            return
        rows, cursor = await off_loop(self._column.scan, self._cursor, COUNT_ROWS)
        if self._cursor is None:
            self._table_changed = False
        self._cursor = cursor
        self._counted += self._check(rows)[1]
        if cursor is None:
            self._total, self._counted = self._counted, 0

    def _check(self, rows: Rows) -> tuple[Values, int]:
        """The values by key, and how many keys were skipped."""
        values: Values = {}
        causes: dict[Cell, str] = {}
        for key, value in rows:
            packed = msgspec.msgpack.encode(key)
            if len(packed) > MAX_KEY_BYTES:
                causes[key] = f"its key is over {MAX_KEY_BYTES} bytes"
            elif packed in values:
                values[packed], causes[key] = None, "its key is not unique"
            else:
                values[packed] = value
                try:
                    self._dates.due(value)
                except ValueError as error:
                    causes[key] = str(error)
        for key, cause in causes.items():
            self._record(key, cause)
        return values, len(causes)

    def _record(self, key: Cell, cause: str) -> None:
        if len(self._causes) < SAMPLE_ROWS:
            self._causes[key] = cause
        if key not in self._logged and len(self._logged) < SAMPLE_ROWS:
            self._logged.add(key)
            names = {"table": self._source.table, "column": self._source.column}
            log.warning("watched row skipped", **names, id=_label(key), cause=cause)


def _label(key: Cell) -> str:
    return str(show_key(key))[:200]
