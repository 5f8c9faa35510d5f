"""The one way in which a batch survives a bad item."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ..bugs import report_bug
from ..bus.publisher import Publisher, Refusal
from ..errors import Contended, Invalid, Misconfigured, Unavailable

T = TypeVar("T")


async def contain(
    items: Sequence[T],
    attempt: Callable[[list[T]], Awaitable[object]],
    set_aside: Callable[[T, Invalid], Awaitable[object]],
    must_wait: Callable[[T], object] | None = None,
) -> None:
    """Attempt the items in order, and halve a batch that fails until the one at fault is alone.

    An attempt must leave nothing behind when it fails. An outage is no item's fault, and is raised.
    So is contention, unless there is `must_wait` to hand the item to. `Invalid` says that an item
    can never work. Any other error is a bug, which is logged and set aside in the same way.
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
    # Out here the failed attempt's memory has been freed.
    if fault is None:
        await contain(items[: len(items) // 2], attempt, set_aside, must_wait)
        await contain(items[len(items) // 2 :], attempt, set_aside, must_wait)
        return
    try:
        await set_aside(items[0], fault)
    except (Unavailable, Misconfigured):
        raise
    except Exception as error:  # It stays where it is, and the rest go on.
        report_bug(error, "setting an item aside")


def _as_invalid(error: Exception) -> Invalid:
    return error.bare() if isinstance(error, Invalid) else report_bug(error, "one item of a batch")


class SendOnce:
    """Publishes for the attempts at one batch. None sends again what nsqd has confirmed."""

    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._confirmed: set[Hashable] = set()
        self._last: Iterable[Hashable] = ()

    async def publish(
        self, messages: Mapping[str, list[bytes]], identify: Callable[[str, int], Hashable]
    ) -> list[Refusal]:
        """`identify` is given a topic and an index, and only if there is a second attempt."""
        self._confirmed.update(self._last)
        places: dict[str, Sequence[int]] = {t: range(len(some)) for t, some in messages.items()}
        if self._confirmed:
            for topic, indexes in places.items():
                places[topic] = [i for i in indexes if identify(topic, i) not in self._confirmed]
            messages = {t: [messages[t][i] for i in indexes] for t, indexes in places.items()}
        refusals = await self._publisher.publish(messages)
        refusals = [replace(each, index=places[each.topic][each.index]) for each in refusals]
        refused = {(each.topic, each.index) for each in refusals}
        self._last = (identify(t, i) for t in places for i in places[t] if (t, i) not in refused)
        return refusals
