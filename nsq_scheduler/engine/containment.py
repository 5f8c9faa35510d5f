"""The one way in which a batch survives a bad item."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ..bugs import report_bug
from ..errors import Contended, Invalid, Misconfigured, Unavailable

T = TypeVar("T")


async def contain(
    items: Sequence[T],
    attempt: Callable[[list[T]], Awaitable[object]],
    give_up: Callable[[T, Invalid], Awaitable[object]],
    must_wait: Callable[[T], object] | None = None,
) -> None:
    """Attempt the items in order, and halve a batch that fails until the one at fault is alone.

    An attempt must leave nothing behind when it fails. An outage is no item's fault, and is raised.
    So is contention, unless there is `must_wait` to hand the item to. `Invalid` says that an item
    can never work. Any other error is a bug, which is logged, and then treated the same.
    """
    if not items:
        return
    fault = None
    try:
        await attempt(list(items))
        return
    except Contended:
        if not must_wait:
            raise
        if len(items) == 1:
            must_wait(items[0])
            return
    except (Unavailable, Misconfigured):
        raise
    except Exception as error:
        fault = _as_invalid(error) if len(items) == 1 else None
    # Only outside `except` is the traceback gone, and with it the failed attempt's memory.
    if fault is None:
        await contain(items[: len(items) // 2], attempt, give_up, must_wait)
        await contain(items[len(items) // 2 :], attempt, give_up, must_wait)
        return
    try:
        await give_up(items[0], fault)
    except (Unavailable, Misconfigured):
        raise
    except Exception as error:  # It stays where it is, and the rest go on.
        report_bug(error, "giving up on an item")


def _as_invalid(error: Exception) -> Invalid:
    return error.bare() if isinstance(error, Invalid) else report_bug(error, "one item of a batch")
