"""The action that calls a model's `on_scheduler_event`, as a run with a history."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Any

from ...engine.runs.caller import Caller
from ...errors import Invalid
from ...model.action import Failure
from ...settings import Settings
from ...store.watch.model import load_unchanged
from ...tasks import Task
from .models import ModelWatch, RowCall, model_watches


class CallModel(RowCall):
    """Calls a watched model's method for one row."""

    internal = True

    def check(self, payload: bytes, settings: Settings) -> None:
        # Else a command could have the method called for a date that has not come.
        raise Invalid("type", "only a watched row starts this action; change the row's date")

    @classmethod
    def targets(cls, settings: Settings) -> list[str]:
        return list(model_watches(settings))

    @classmethod
    @asynccontextmanager
    async def resources(cls, settings: Settings) -> AsyncIterator[Caller | None]:
        tasks = {name: _task(watch) for name, watch in model_watches(settings).items()}
        if tasks:
            with closing(Caller(tasks, settings)) as caller:
                yield caller
        else:
            yield None


def _task(watch: ModelWatch) -> Task:
    engine = watch.source.database.for_models()

    def call(row: dict[str, Any]) -> object:
        with _final():
            key = bytes.fromhex(row["id"]) if row["binary_id"] else row["id"]
            cells = [(watch.key_column, key), (watch.date_column, row["stored"])]
        with load_unchanged(engine, watch.model, cells, watch.conditions) as instance, _final():
            if instance is None:
                return "not called: the row has changed or gone"
            value = getattr(instance, watch.attribute)
            result = instance.on_scheduler_event(watch.attribute, value)
        return _awaited(result) if inspect.isawaitable(result) else result

    return Task(watch.name, schedule=None, options={}, call=lambda row, _: call(row))


async def _awaited(result: Awaitable[object]) -> object:
    with _final():
        return await result


@contextmanager
def _final() -> Iterator[None]:
    try:
        yield
    except Failure:
        raise
    except (Exception, SystemExit) as error:
        raise Failure.of(error, final=True) from error
