"""One watched column: where it is, and what happens when its dates come."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from ...engine.committer import TimerTransaction
from ...engine.consumer import Host
from ...errors import Misconfigured, Unavailable
from ...schedules import format_offset, format_time
from ...settings import Settings, WatchRules
from ...store.outbox import Outgoing
from ...store.watch.column import Cell, Source
from ...store.watch.connect import database_at
from .lease import Identity


class DueRow(NamedTuple):
    """A row whose date, with the offset, has come."""

    due: int
    key: Cell
    #: The date as the table holds it.
    stored: Cell


def show_key(key: Cell) -> int | float | str:
    return key.hex() if isinstance(key, bytes) else key


@dataclass(kw_only=True)
class Watch(ABC):
    source: Source
    rules: WatchRules
    #: A model has none.
    topic: str = ""

    @property
    def identity(self) -> Identity:
        source = self.source
        return Identity(
            name=self.rules.name or "",
            table=source.table,
            key=source.key.lower(),
            column=source.column.lower(),
            database=source.schema or source.database.name,
            topic=self.topic,
            offset=self.rules.offset,
            where=msgspec.json.encode(source.where, order="sorted").decode(),
        )

    def show(self) -> dict[str, Any]:
        source, rules = self.source, self.rules
        return {
            "database": ".".join(filter(None, (source.database.name, source.schema))),
            "table": source.table,
            "key": source.key,
            "column": source.column,
            "topic": self.topic or None,
            "model": None,
            "where": source.where,
            "offset": format_offset(rules.offset) if rules.offset else None,
            "since": None if rules.since is None else format_time(rules.since),
            "timezone": rules.timezone,
        }

    @abstractmethod
    async def fire(self, host: Host, tx: TimerTransaction, rows: Sequence[DueRow]) -> None:
        """Make the fires durable in this transaction."""


class TopicWatch(Watch):
    async def fire(self, host: Host, tx: TimerTransaction, rows: Sequence[DueRow]) -> None:
        if not host.publisher.ready:
            # The message would wait in the outbox, where a cleared date could not stop it.
            raise Unavailable("the bus is away")
        tx.publish(Outgoing(self.topic, self._body(row)) for row in rows)
        tx.after_commit(lambda: host.count_fires(watch=len(rows)))

    def _body(self, row: DueRow) -> bytes:
        offset = self.rules.offset
        message = {
            "object_type": self.source.table,
            "id": show_key(row.key),
            "property": self.source.column,
            "value": format_time(row.due - offset),
        }
        if offset:
            message["offset"] = format_offset(offset)
        return msgspec.json.encode(message)


def configured_watches(settings: Settings) -> list[Watch]:
    watches: list[Watch] = []
    for place, entry in enumerate(settings.watch):
        try:
            database = database_at(entry.url.get_secret_value())
        except Misconfigured as error:
            raise Misconfigured(f"WATCH.{place}.url: {error}") from None
        for column in dict.fromkeys(entry.columns):
            source = Source(
                database=database,
                schema=entry.schema_name,
                table=entry.table,
                key=entry.key,
                column=column,
                where=entry.where,
            )
            watches.append(TopicWatch(source=source, rules=entry, topic=entry.topic))
    return watches
