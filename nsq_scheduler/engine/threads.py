"""Blocking work on a thread of its own. A pool could fill up, and would hold up the exit."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def in_thread(function: Callable[[], T]) -> Future[T]:
    """The future cannot be cancelled, so it is done only when the function has ended."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


async def off_loop(function: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.wrap_future(in_thread(lambda: function(*arguments)))
