"""Wait for a condition instead of sleeping for a guess."""

import asyncio
import inspect
import time

INTERVAL = 0.01


def until(condition, timeout=10):
    """Return the first true value of `condition()`, or raise TimeoutError."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        _check(deadline, condition, timeout)
        time.sleep(INTERVAL)
    return value


async def until_async(condition, timeout=10):
    """`until` for coroutines. The condition may be sync or async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        _check(deadline, condition, timeout)
        await asyncio.sleep(INTERVAL)


def _check(deadline, condition, timeout):
    __tracebackhide__ = True
    if time.monotonic() > deadline:
        raise TimeoutError(f"still false after {timeout} s: {condition!r}")
