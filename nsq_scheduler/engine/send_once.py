"""Keeps a transaction that failed after its publish from sending the same messages again."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from ..bus.publisher import Publisher, Refusal
from .committer import TimerTransaction


class SendOnce:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        #: The messages that nsqd confirmed in transactions that did not commit.
        self._confirmed: set[Hashable] = set()

    async def publish(
        self,
        tx: TimerTransaction,
        messages: Mapping[str, list[bytes]],
        identify: Callable[[str, int], Hashable],
    ) -> list[Refusal]:
        """`identify` is given a topic and an index. It is called only after a failure."""
        places: dict[str, Sequence[int]] = {t: range(len(some)) for t, some in messages.items()}
        if self._confirmed:
            for topic, indexes in places.items():
                places[topic] = [i for i in indexes if identify(topic, i) not in self._confirmed]
            messages = {t: [messages[t][i] for i in indexes] for t, indexes in places.items()}
        refusals = await self._publisher.publish(messages)
        refusals = [replace(each, index=places[each.topic][each.index]) for each in refusals]
        refused = {(each.topic, each.index) for each in refusals}
        sent = (identify(t, i) for t in places for i in places[t] if (t, i) not in refused)
        tx.after_rollback(lambda: self._confirmed.update(sent))
        return refusals

    def forget(self) -> None:
        """Call this once all that was waiting has been committed."""
        self._confirmed.clear()
