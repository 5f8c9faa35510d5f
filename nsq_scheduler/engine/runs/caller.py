"""Calls users' functions, sync or async, away from the daemon's event loop."""

import asyncio
import inspect
import json
import threading
from collections import defaultdict
from collections.abc import Awaitable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from ...model.action import Failure
from ...model.fire import Fire
from ...settings import Settings
from ...tasks import Task
from ..threads import in_thread

#: Seconds that a call gets to end once it is cancelled, before it is left behind.
CANCEL_GRACE = 0.5


class Caller:
    """Each call has a thread, and each async task an event loop.

    So the calls of one task can share connections, and a task that blocks holds up no other.
    """

    def __init__(self, tasks: Mapping[str, Task], settings: Settings) -> None:
        self._tasks = tasks
        self._most_left_behind = settings.max_runs_per_target
        #: By task, the calls that would not stop, each with its timer's id.
        self._left_behind: dict[str, dict[Future[str], str]] = defaultdict(dict)
        self._loops: dict[str, asyncio.AbstractEventLoop] = defaultdict(_start_loop)
        self._loops_lock = threading.Lock()

    def close(self) -> None:
        with self._loops_lock:
            for loop in self._loops.values():
                loop.call_soon_threadsafe(loop.stop)

    async def call(self, name: str, fire: Fire, may_overlap: bool) -> str:
        left = self._left_behind[name]
        for ended in [call for call in left if call.done()]:
            del left[ended]
        if len(left) >= self._most_left_behind:
            raise Failure(f"{len(left)} calls of {name} that timed out are still running")
        if not may_overlap and fire.timer_id in left.values():
            raise Failure("this timer's last call timed out, and is still running")

        cancelled: Future[None] = Future()
        call = in_thread(lambda: self._call(self._tasks[name], fire, cancelled))
        try:
            return await asyncio.wrap_future(call)
        except asyncio.CancelledError:
            cancelled.set_result(None)
            left[call] = fire.timer_id
            with suppress(Failure, TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(call), CANCEL_GRACE)
            raise

    def _call(self, task: Task, fire: Fire, cancelled: Future[None]) -> str:
        with _failing_alone():
            result = task.call(json.loads(fire.payload or b"null"), fire)
            if inspect.isawaitable(result):
                waiting = _until_cancelled(result, cancelled)
                with self._loops_lock:
                    loop = self._loops[task.name]
                result = asyncio.run_coroutine_threadsafe(waiting, loop).result()
            return "" if result is None else str(result)


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # These two break out of an event loop, whichever of its tasks raises them.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                break
        loop.close()

    threading.Thread(target=run, daemon=True).start()
    return loop


async def _until_cancelled(work: Awaitable[object], cancelled: Future[None]) -> object:
    task = asyncio.ensure_future(work)
    cancelled.add_done_callback(lambda _: task.get_loop().call_soon_threadsafe(task.cancel))
    return await task


@contextmanager
def _failing_alone() -> Iterator[None]:
    """Whatever a task raises fails its attempt, and no more. `sys.exit(0)` is a failure too."""
    try:
        yield
    except Failure:
        raise
    except BaseException as error:
        raise Failure.of(error) from None
