"""SQLAlchemy models that list `scheduled_properties`. Each date that comes starts a timer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal
from uuid import uuid4

import msgspec
from pydantic import StrictStr, ValidationError
from sqlalchemy import Column, Table, inspect

from ...engine.committer import TimerTransaction
from ...engine.consumer import Host
from ...engine.runs.caller import Caller
from ...errors import Misconfigured
from ...model.action import Work
from ...model.catalog import Catalog
from ...model.commands.parser import Parser
from ...model.fire import Fire
from ...model.ordering.stamp import NS_PER_MS, Stamp
from ...schedules import format_time
from ...settings import Settings, WatchRules
from ...store.watch.column import Source
from ...store.watch.connect import database_at, schedulers_database
from ...store.watch.database import UserDatabase
from ...store.watch.model import as_operand, as_stored
from ...tasks import members
from ...validation import explain, unknown
from .watch import DueRow, Watch, show_key


class RowCall(Work):
    """The action of those timers. A command that names it gets `CallModel`, which refuses."""

    # Retries are for a node that dies or a database outage. An exception from the method is final.
    default_attempts: ClassVar[int] = 10

    type: Literal["model"]
    name: StrictStr
    message: Any

    @property
    def target(self) -> str:
        return self.name

    async def run(self, fire: Fire, shared: Caller) -> str:
        return await shared.call(self.name, fire, may_overlap=False)


_RULES = ("timezone", "name", "where", "offset", "since")
_OWN_CATALOG = Catalog({"model": RowCall})


@dataclass(kw_only=True)
class ModelWatch(Watch):
    model: Any
    attribute: str
    key_column: Column[Any]
    date_column: Column[Any]
    #: `where`, as the model's columns and its own values for them.
    conditions: Mapping[Column[Any], Sequence[object]]

    @property
    def name(self) -> str:
        return f"{self.model.__name__}.{self.attribute}"

    def show(self) -> dict[str, Any]:
        return super().show() | {"model": self.name}

    async def fire(self, host: Host, tx: TimerTransaction, rows: Sequence[DueRow]) -> None:
        now = host.clock.latest_ns()
        stamp = Stamp(now // NS_PER_MS, now, b"", 0)
        parser = Parser(_OWN_CATALOG, host.settings)
        requests = [parser.parse_one(self._start(each), stamp) for each in rows]
        await host.intake.apply_within(tx, requests)
        assert all(request.status == "applied" for request in requests)

    def _start(self, row: DueRow) -> bytes:
        key = show_key(row.key)
        message = {"id": key, "binary_id": key != row.key, "stored": row.stored}
        return msgspec.json.encode(
            {
                "type": "start",
                # A timer of its own, so that the row's next date does not replace this one's run.
                "id": f"watch:{self.name[:80]}:{str(key)[:80]}:{uuid4().hex[:16]}",
                "schedule": {"at": format_time(max(row.due, 0))},
                "action": {"type": "model", "name": self.name, "message": message},
            }
        )


def model_watches(settings: Settings) -> dict[str, ModelWatch]:
    """By name. Raises Misconfigured."""
    watches: dict[str, ModelWatch] = {}
    for model in members(settings.task_modules):
        if isinstance(model, type) and _is_scheduled(model):
            try:
                for watch in _watches_of(model, settings):
                    if watches.setdefault(watch.name, watch) is not watch:
                        raise ValueError("another model has the same name")
            except (ValueError, Misconfigured) as error:
                raise Misconfigured(f"TASK_MODULES: {model.__name__}: {error}") from None
    return watches


def _is_scheduled(model: Any) -> bool:
    mapper = inspect(model, raiseerr=False) if hasattr(model, "scheduled_properties") else None
    if mapper is None:
        return False  # A mixin or a base class, at most.
    # The parent's watch already covers a subclass's rows, and loads them as the subclass.
    parent = None if mapper.concrete else mapper.inherits
    listed_above = parent and hasattr(parent.class_, "scheduled_properties")
    return "scheduled_properties" in vars(model) or not listed_above


def _watches_of(model: Any, settings: Settings) -> list[ModelWatch]:
    if not callable(getattr(model, "on_scheduler_event", None)):
        raise ValueError("it lists scheduled_properties, so it needs on_scheduler_event")
    url = getattr(model, "scheduler_url", None)
    database = database_at(url) if url else schedulers_database(settings)
    shared = {name: getattr(model, f"scheduler_{name}", None) for name in _RULES}
    listed = model.scheduled_properties
    if not isinstance(listed, Mapping):
        listed = dict.fromkeys([listed] if isinstance(listed, str) else listed)
    if not all(isinstance(own, Mapping | None) for own in listed.values()):
        raise ValueError('scheduled_properties should map names to rules, as in {"offset": "-3d"}')
    return [
        _watch(model, attribute, database, shared | dict(own or {}))
        for attribute, own in listed.items()
    ]


def _watch(model: Any, attribute: str, database: UserDatabase, given: dict[str, Any]) -> ModelWatch:
    column = _column(model, attribute)
    keys = column.table.primary_key.columns.values()
    if len(keys) != 1:
        raise ValueError("its table needs a primary key of one column")
    conditions = {
        _column(model, name): list(values) if isinstance(values, list | tuple) else [values]
        for name, values in dict(given["where"] or {}).items()
    }
    if any(other.table is not column.table for other in conditions):
        raise ValueError(f"where can name only columns of {column.table.name}")
    given["where"] = {
        str(other.name): [as_stored(database, other, value) for value in values]
        for other, values in conditions.items()
    }
    try:
        rules = WatchRules.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        raise explain(error, WatchRules) from None
    return ModelWatch(
        source=Source(
            database=database,
            schema=column.table.schema,
            table=str(column.table.name),
            key=str(keys[0].name),
            column=str(column.name),
            where=rules.where,
        ),
        rules=rules,
        model=model,
        attribute=attribute,
        key_column=keys[0],
        date_column=column,
        conditions={
            other: [as_operand(database, other, value) for value in values]
            for other, values in conditions.items()
        },
    )


def _column(model: Any, attribute: object) -> Column[Any]:
    if not isinstance(attribute, str):
        raise ValueError("columns should be given by name, as strings")
    columns = inspect(model).columns
    column = columns.get(attribute)
    if not isinstance(column, Column) or not isinstance(column.table, Table):
        raise ValueError(unknown("column", attribute, columns.keys()))
    return column
