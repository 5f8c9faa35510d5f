"""The action that calls a model's `on_scheduler_event`, as a run with a history."""

import inspect
import traceback
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Any, ClassVar, Literal

from pydantic import StrictStr

from ...engine.caller import Caller
from ...model.action import Failure, Work
from ...model.fire import Fire
from ...settings import Settings
from ...store.watch.model import load_unchanged
from ...tasks import Task
from .models import ModelSubject, model_subjects


class CallModel(Work):
    """Calls a watched model's method for one row. The daemon starts these timers itself."""

    # For a node's death or a database that is away. An exception from the method is final.
    default_attempts: ClassVar[int] = 10

    type: Literal["model"]
    name: StrictStr
    message: Any

    @property
    def target(self) -> str:
        return self.name

    @classmethod
    def targets(cls, settings: Settings) -> list[str]:
        return list(model_subjects(settings))

    @classmethod
    @asynccontextmanager
    async def resources(cls, settings: Settings) -> AsyncIterator[Caller | None]:
        tasks = {name: _task(subject) for name, subject in model_subjects(settings).items()}
        if tasks:
            with closing(Caller(tasks, settings)) as caller:
                yield caller
        else:
            yield None

    async def run(self, fire: Fire, shared: Caller) -> str:
        return await shared.call(self.name, fire, may_overlap=False)


def _task(subject: ModelSubject) -> Task:
    engine = subject.database.for_models()

    def call(row: dict[str, Any]) -> object:
        with _final():
            key = bytes.fromhex(row["id"]) if row["binary_id"] else row["id"]
            cells = [(subject.key_column, key), (subject.date_column, row["stored"])]
        with load_unchanged(engine, subject.model, cells) as instance, _final():
            if instance is None:
                return "not called: the date has changed or the row has gone"
            value = getattr(instance, subject.attribute)
            result = instance.on_scheduler_event(subject.attribute, value)
        return _awaited(result) if inspect.isawaitable(result) else result

    return Task(subject.name, call, schedule=None, options={}, arity=1)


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
        reason = f"{type(error).__name__}: {error}"
        raise Failure(reason, final=True, output=traceback.format_exc()) from error
