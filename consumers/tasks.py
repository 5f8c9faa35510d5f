"""Starts the timer of each `@task` that has a schedule, whenever a node starts."""

import asyncio
from collections.abc import Mapping

import msgspec

from ..engine.consumer import Consumer
from ..engine.engine import Engine
from ..engine.loop import RETRY_EVERY
from ..errors import Misconfigured, Unavailable
from ..tasks import Task, find_tasks


class TaskConsumer(Consumer):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        tasks = find_tasks(engine.context.settings.task_modules).values()
        self._commands = [self._command(task) for task in tasks if task.schedule is not None]

    def start(self) -> None:
        self._registering = asyncio.create_task(self._register())

    async def stop(self) -> None:
        self._registering.cancel()

    async def drain(self) -> None:
        await self._registering

    async def _register(self) -> None:
        # Repeating a start is harmless, whether by a retry, a restart or another node.
        while self._commands:
            try:
                await self.engine.intake.apply_now(b"[%b]" % b",".join(self._commands), False)
                return
            except Unavailable:
                await asyncio.sleep(RETRY_EVERY)

    def _command(self, task: Task) -> bytes:
        context = self.engine.context
        action = {**task.options, "type": "call", "name": task.name}
        # The client's builders are mappings too. Anything else is for the parser to refuse.
        schedule = dict(task.schedule) if isinstance(task.schedule, Mapping) else task.schedule
        start = {"type": "start", "id": f"task:{task.name}", "schedule": schedule}
        try:
            command = msgspec.json.encode(start | {"action": action})
        except TypeError as error:
            raise Misconfigured(f"TASK_MODULES: task {task.name!r}: {error}") from None
        [request] = context.parser.parse(command, context.clock.latest_ns(), b"")
        if request.error:
            raise Misconfigured(f"TASK_MODULES: task {task.name!r}: {request.error}")
        return command
