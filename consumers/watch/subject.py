"""One watched column: where it is, and what its dates do when they arrive."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from ...engine.committer import TimerTransaction
from ...engine.consumer import Host
from ...errors import Misconfigured, Unavailable
from ...schedules import format_time
from ...settings import Settings
from ...store.watch.column import Cell
from ...store.watch.database import UserDatabase


class Arrival(NamedTuple):
    """A row whose date has come."""

    due: int
    key: Cell
    stored: Cell


def show_key(key: Cell) -> int | float | str:
    return key.hex() if isinstance(key, bytes) else key


@dataclass(kw_only=True)
class Subject(ABC):
    database: UserDatabase
    schema: str | None = None
    table: str
    key: str
    column: str
    timezone: str | None
    #: Tells it from other watches on a table and column of the same names.
    scope: str

    @property
    def id(self) -> int:
        """What its marks are stored under."""
        names = [self.scope, self.table, self.key.lower(), self.column.lower()]
        return int.from_bytes(blake2b(msgspec.json.encode(names), digest_size=7).digest())

    @abstractmethod
    async def fire(self, host: Host, tx: TimerTransaction, arrivals: Sequence[Arrival]) -> None:
        """Make the fires durable in this transaction."""


@dataclass(kw_only=True)
class TopicSubject(Subject):
    topic: str

    async def fire(self, host: Host, tx: TimerTransaction, arrivals: Sequence[Arrival]) -> None:
        if not host.publisher.ready:
            # The message would wait in the outbox, where a cleared date could not stop it.
            raise Unavailable("the bus is away")
        tx.publish((self.topic, self._body(arrival)) for arrival in arrivals)
        tx.after_commit(lambda: host.count_fires(watch=len(arrivals)))

    def _body(self, arrival: Arrival) -> bytes:
        return msgspec.json.encode(
            {
                "object_type": self.table,
                "id": show_key(arrival.key),
                "property": self.column,
                "value": format_time(arrival.due),
            }
        )


def configured_subjects(settings: Settings) -> list[Subject]:
    subjects: list[Subject] = []
    for place, entry in enumerate(settings.watch):
        try:
            database = UserDatabase.at(entry.url.get_secret_value())
        except Misconfigured as error:
            raise Misconfigured(f"WATCH.{place}.url: {error}") from None
        subjects += [
            TopicSubject(
                database=database,
                table=entry.table,
                key=entry.key,
                column=column,
                timezone=entry.timezone,
                scope=entry.name or f"{database.name}/{entry.topic}",
                topic=entry.topic,
            )
            for column in dict.fromkeys(entry.columns)
        ]
    return subjects
