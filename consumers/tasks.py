"""Starts the timer of each `@task` that has a schedule, whenever a node starts."""

import asyncio
from collections.abc import Mapping

import msgspec

from ..engine.consumer import Consumer, Host
from ..engine.loop import RETRY_EVERY_SECONDS
from ..errors import Misconfigured, Unavailable
from ..tasks import Declared, find_declared


class TaskConsumer(Consumer):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        tasks = find_declared(host.settings.task_modules).values()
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
                await self.host.intake.apply_now(b"[%b]" % b",".join(self._commands), False)
                return
            except Unavailable:
                await asyncio.sleep(RETRY_EVERY_SECONDS)

    def _command(self, task: Declared) -> bytes:
        action = {**task.options, "type": task.action, "name": task.name}
        # The client's builders are mappings too. Anything else is for the parser to refuse.
        schedule = dict(task.schedule) if isinstance(task.schedule, Mapping) else task.schedule
        start = {"type": "start", "id": f"task:{task.name}", "schedule": schedule}
        try:
            command = msgspec.json.encode(start | {"action": action})
        except TypeError as error:
            raise Misconfigured(f"TASK_MODULES: task {task.name!r}: {error}") from None
        [request] = self.host.intake.parse(command, self.host.clock.latest_ns(), b"")
        if request.error:
            raise Misconfigured(f"TASK_MODULES: task {task.name!r}: {request.error}")
        return command
