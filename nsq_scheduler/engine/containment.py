"""The one way in which a batch survives a bad item."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import structlog

from ..errors import Invalid, Misconfigured, Unavailable

log = structlog.get_logger()
T = TypeVar("T")


async def contain(
    items: Sequence[T],
    attempt: Callable[[list[T]], Awaitable[object]],
    set_aside: Callable[[T, Invalid], Awaitable[object]],
) -> None:
    """Attempt the items in order, and halve a batch that fails until the one at fault is alone.

    An attempt must leave nothing behind when it fails. An outage or contention is no item's fault,
    and is raised. `Invalid` says that an item can never work. Any other error is a bug: it is
    logged, and `set_aside` gets an `Invalid` that quotes nothing from it but its type.
    """
    if not items:
        return
    try:
        await attempt(list(items))
        return
    except (Unavailable, Misconfigured):
        raise
    except Exception as error:
        fault = _as_invalid(error) if len(items) == 1 else None
    # Out here the failed attempt's memory has been freed.
    if fault:
        await set_aside(items[0], fault)
    else:
        await contain(items[: len(items) // 2], attempt, set_aside)
        await contain(items[len(items) // 2 :], attempt, set_aside)


def _as_invalid(error: Exception) -> Invalid:
    if isinstance(error, Invalid):
        return error.bare()
    log.exception("unexpected error", job="one item of a batch")
    return Invalid("", f"an internal error ({type(error).__name__}); see the daemon's log")
