"""Keeps a timer for each task that has a schedule, by the same rules as `apply`."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
import structlog

from ..engine.consumer import Consumer, Host
from ..engine.loop import RETRY_EVERY_SECONDS
from ..errors import Misconfigured, Unavailable
from ..model.ordering.instruction import Author
from ..model.runs.run import ONE_PASS_ROLE
from ..model.timers.timer import Timer
from ..queries.timers import Queries
from ..store.nodes import Node
from ..tasks import Declared, find_declared

log = structlog.get_logger()

#: On the timers that a daemon declared. All also have `@task:MODULE`.
TAG = "@task"
#: In a rolling deploy, the last node with the old code may stop long after this one started.
LOOK_AGAIN_SECONDS = 60
#: The options of a task that belong to its timer. The others belong to the action.
_TIMER_FIELDS = ("tags", "note", "notify", "paused")


class TaskConsumer(Consumer):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        modules = host.settings.task_modules
        self._declared = find_declared(modules)
        self._module_tags = {f"{TAG}:{module}" for module in modules}
        self._starts = {
            name: self._start(task, module)
            for module in modules
            for name, task in find_declared([module]).items()
            if task.schedule is not None
        }

    def start(self) -> None:
        self._registering = asyncio.create_task(self._register())
        self._watching = asyncio.create_task(self._watch())

    async def stop(self) -> None:
        self._registering.cancel()
        self._watching.cancel()

    async def drain(self) -> None:
        await self._registering

    async def _register(self) -> None:
        # Repeating this is harmless, whether by a retry, a restart or another node.
        while True:
            with suppress(Unavailable):
                await self._apply(self._starts.values())
                await self._cancel_removed(since=None)
                return
            await asyncio.sleep(RETRY_EVERY_SECONDS)

    async def _watch(self) -> None:
        await self._registering
        started_at = self.host.clock.now()
        while True:
            await asyncio.sleep(LOOK_AGAIN_SECONDS)
            with suppress(Unavailable):
                await self._cancel_removed(since=started_at)

    async def _cancel_removed(self, since: int | None) -> None:
        """`since` is when this node started, or None if it is starting now."""
        queries = Queries(self.host.store)
        strays = {
            timer.id: timer
            for tag in (TAG, *self._module_tags)
            async for some in queries.live_timers(tag)
            for timer in some
            if timer.id.startswith("task:") and timer.id.removeprefix("task:") not in self._starts
        }
        nodes = await queries.nodes() if strays else []
        for timer in strays.values():
            if self._is_removed(timer, nodes, since):
                reason = "its schedule is no longer in the code"
                cancel = {"type": "cancel", "id": timer.id, "if_version": timer.version}
                await self._apply([msgspec.json.encode(cancel | {"reason": reason})])
                log.info("task timer cancelled", id=timer.id, reason=reason)

    def _is_removed(self, timer: Timer, nodes: list[Node], since: int | None) -> bool:
        name = timer.id.removeprefix("task:")
        from_my_code = not self._module_tags.isdisjoint(timer.tags)
        if name in self._declared:
            # It is there without a schedule. As with any edit, the last node to start decides.
            return from_my_code and since is None
        holders = [node for node in nodes if node.has("call", name) or node.has("script", name)]
        # A timer that is younger than this node comes from newer code.
        if from_my_code and (since is None or timer.defined.created.received < since):
            return not any(node.is_live(self.host.clock.now()) for node in holders)
        # Not at start-up, when this node's heartbeat may have replaced that of a live namesake.
        return TAG in timer.tags and not holders and since is not None

    async def _apply(self, commands: Iterable[bytes]) -> None:
        body = b"[%b]" % b",".join(commands)
        await self.host.intake.apply_now(body, wants_timer=False, sender=Author("task"))

    def _start(self, task: Declared, module: str) -> bytes:
        options = dict(task.options)
        start: dict[str, Any] = {name: options.pop(name, None) for name in _TIMER_FIELDS}
        tags = start["tags"] or ()
        # A pass of run-due is not listed among the nodes afterwards, so no daemon can tell
        # whether its tasks still exist.
        is_one_pass = ONE_PASS_ROLE in self.host.settings.node_roles
        our_tags = [f"{TAG}:{module}"] if is_one_pass else [TAG, f"{TAG}:{module}"]
        # The client's builders are mappings too. Anything else is for the parser to refuse.
        schedule = dict(task.schedule) if isinstance(task.schedule, Mapping) else task.schedule
        try:
            start |= {
                "type": "start",
                "id": f"task:{task.name}",
                "if_exists": "update",
                "schedule": schedule,
                "action": {**options, "type": task.action, "name": task.name},
                "tags": [*([tags] if isinstance(tags, str) else tags), *our_tags],
            }
            command = msgspec.json.encode(start)
        except TypeError as error:
            raise Misconfigured(f"TASK_MODULES: task {task.name!r}: {error}") from None
        [request] = self.host.intake.parse(command, self.host.clock.latest_ns(), b"")
        if request.error:
            raise Misconfigured(f"TASK_MODULES: task {task.name!r}: {request.error}")
        return command
