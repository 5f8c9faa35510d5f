"""SQLAlchemy models that list `scheduled_properties`. Each date that comes starts a timer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal
from uuid import uuid4

import msgspec
from pydantic import StrictStr
from sqlalchemy import Column, Table, inspect

from ...engine.committer import TimerTransaction
from ...engine.consumer import Host
from ...engine.runs.caller import Caller
from ...errors import Misconfigured
from ...model.action import Work
from ...model.catalog import Catalog
from ...model.fire import Fire
from ...model.parser import Parser
from ...model.stamp import NS_PER_MS, Stamp
from ...schedules import format_time
from ...schedules.zones import parse_timezone
from ...settings import Settings
from ...store.watch.database import UserDatabase
from ...tasks import members
from ...validation import unknown
from .subject import Arrival, Subject, show_key


class RowCall(Work):
    """The action of those timers. Commands get its subclass `CallModel`, which refuses them."""

    # For a node's death or a database that is away. An exception from the method is final.
    default_attempts: ClassVar[int] = 10

    type: Literal["model"]
    name: StrictStr
    message: Any

    @property
    def target(self) -> str:
        return self.name

    async def run(self, fire: Fire, shared: Caller) -> str:
        return await shared.call(self.name, fire, may_overlap=False)


_OWN_CATALOG = Catalog({"model": RowCall})


@dataclass(kw_only=True)
class ModelSubject(Subject):
    model: Any
    attribute: str
    key_column: Column[Any]
    date_column: Column[Any]

    @property
    def name(self) -> str:
        return f"{self.model.__name__}.{self.attribute}"

    async def fire(self, host: Host, tx: TimerTransaction, arrivals: Sequence[Arrival]) -> None:
        now = host.clock.latest_ns()
        stamp = Stamp(now // NS_PER_MS, now, b"", 0)
        parser = Parser(_OWN_CATALOG, host.settings)
        requests = [parser.parse_one(self._start(each), stamp) for each in arrivals]
        await host.intake.apply_within(tx, requests)
        assert all(request.status == "applied" for request in requests)

    def _start(self, arrival: Arrival) -> bytes:
        key = show_key(arrival.key)
        message = {"id": key, "binary_id": key != arrival.key, "stored": arrival.stored}
        return msgspec.json.encode(
            {
                "type": "start",
                # A timer of its own, so that the row's next date does not replace this one's run.
                "id": f"watch:{self.name[:80]}:{str(key)[:80]}:{uuid4().hex[:16]}",
                "schedule": {"at": format_time(arrival.due)},
                "action": {"type": "model", "name": self.name, "message": message},
            }
        )


def model_subjects(settings: Settings) -> dict[str, ModelSubject]:
    """By name. Raises Misconfigured."""
    subjects: dict[str, ModelSubject] = {}
    for model in members(settings.task_modules):
        if isinstance(model, type) and _is_scheduled(model):
            try:
                for subject in _subjects_of(model, settings):
                    if subjects.setdefault(subject.name, subject) is not subject:
                        raise ValueError("another model has the same name")
            except (ValueError, Misconfigured) as error:
                raise Misconfigured(f"TASK_MODULES: {model.__name__}: {error}") from None
    return subjects


def _is_scheduled(model: Any) -> bool:
    mapper = inspect(model, raiseerr=False) if hasattr(model, "scheduled_properties") else None
    if mapper is None:
        return False  # A mixin or a base class, at most.
    # A subclass's rows are its parent's too, and load as the subclass.
    parent = None if mapper.concrete else mapper.inherits
    listed_above = parent and hasattr(parent.class_, "scheduled_properties")
    return "scheduled_properties" in vars(model) or not listed_above


def _subjects_of(model: Any, settings: Settings) -> list[ModelSubject]:
    if not callable(getattr(model, "on_scheduler_event", None)):
        raise ValueError("it lists scheduled_properties, so it needs on_scheduler_event")
    url, zone, name = (getattr(model, f"scheduler_{x}", None) for x in ("url", "timezone", "name"))
    database = UserDatabase.at(url) if url else UserDatabase.of_scheduler(settings)
    columns = inspect(model).columns
    listed = model.scheduled_properties
    subjects = []
    for attribute in [listed] if isinstance(listed, str) else dict.fromkeys(listed):
        if not isinstance(attribute, str):
            raise ValueError("scheduled_properties should list names, as strings")
        column = columns.get(attribute)
        if not isinstance(column, Column) or not isinstance(column.table, Table):
            raise ValueError(unknown("column", attribute, columns.keys()))
        keys = column.table.primary_key.columns.values()
        if len(keys) != 1:
            raise ValueError("its table needs a primary key of one column")
        subjects.append(
            ModelSubject(
                database=database,
                schema=column.table.schema,
                table=str(column.table.name),
                key=str(keys[0].name),
                column=str(column.name),
                timezone=None if zone is None else parse_timezone(zone),
                scope=name or f"{column.table.schema or database.name}#model",
                model=model,
                attribute=attribute,
                key_column=keys[0],
                date_column=column,
            )
        )
    return subjects
