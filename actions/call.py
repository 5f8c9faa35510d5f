"""Calls a function that `@task` registered. None runs on the daemon's event loop."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated, Any, Literal

from pydantic import Field, StrictStr

from ..engine.runs.caller import Caller
from ..model.action import Work
from ..model.fire import Fire
from ..settings import Settings
from ..tasks import find_tasks


class Call(Work):
    """Calls the task `name` with `message`. It succeeds unless it raises."""

    type: Literal["call"]
    name: Annotated[StrictStr, Field(min_length=1, max_length=200)]
    message: Any = None

    @property
    def target(self) -> str:
        return self.name

    @classmethod
    def targets(cls, settings: Settings) -> list[str]:
        return list(find_tasks(settings.task_modules))

    @classmethod
    @asynccontextmanager
    async def resources(cls, settings: Settings) -> AsyncIterator[Caller]:
        with closing(Caller(find_tasks(settings.task_modules), settings)) as caller:
            yield caller

    async def run(self, fire: Fire, shared: Caller) -> str:
        return await shared.call(self.name, fire, may_overlap=self.overlap == "allow")
