"""The fires of one transaction. They are written, then published, and then committed.

Events and refused messages depend on nsqd's answer, so they are written after the publish.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial

from ...model.action import Action, Message
from ...model.fire import Fire
from ...store.outbox import Outgoing
from ..committer import TimerTransaction
from ..metrics import Metrics
from ..send_once import SendOnce


class Batch:
    def __init__(
        self,
        tx: TimerTransaction,
        until: int,
        now: int,
        on_fire: Sequence[Callable[[Action, Fire], None]],
    ) -> None:
        self.tx = tx
        #: Times up to `until` fire, and are recorded as fired at `now`.
        self.until, self.now = until, now
        #: When nsqd answered the publish.
        self.sent_at = now
        #: Times that were dropped, and runs that failed to make room for a newer one.
        self.missed = self.failed_runs = 0
        #: The due time of the first timer that it had no time for.
        self.stopped_at: int | None = None
        self._on_fire = on_fire
        self._types: Counter[str] = Counter()
        self._due_times: list[int] = []
        #: By topic.
        self._bodies: dict[str, list[bytes]] = defaultdict(list)
        self._fires: dict[str, list[Fire]] = defaultdict(list)

    def add(self, action: Action, fires: list[Fire], due_times: list[int]) -> None:
        """`due_times` are those of their timers' rows, to measure lateness by."""
        self._types[action.type] += len(fires)
        self._due_times += due_times
        if isinstance(action, Message):
            self._bodies[action.topic] += map(action.body, fires)
            self._fires[action.topic] += fires
        for watcher in self._on_fire:
            for fire in fires:
                self.tx.after_commit(partial(watcher, action, fire))

    async def publish(self, sender: SendOnce) -> list[tuple[Fire, str]]:
        """Returns the fires whose messages nsqd can never take, each with the reason."""
        bodies, fires = self._bodies, self._fires
        refusals = await sender.publish(self.tx, bodies, partial(_identify, fires))
        # To undo these fires would also undo those that nsqd has confirmed, and send them twice.
        self.tx.publish(
            Outgoing(r.topic, bodies[r.topic][r.index], fires[r.topic][r.index].timer_id, self.now)
            for r in refusals
            if r.temporary
        )
        return [(fires[r.topic][r.index], r.reason) for r in refusals if not r.temporary]

    def announce(self, fire: Fire, notify: str, error: str | None = None) -> None:
        """The events of a message, once nsqd has answered."""
        announce = partial(self.tx.announce_id, fire.timer_id, notify)
        facts = {"fire_id": fire.id, "attempt": 1}
        announce("task:start", self.now, **facts)
        facts["duration_ms"] = self.sent_at - self.now
        if error:
            announce("task:failure", self.sent_at, **facts, error=error, final=True)
        else:
            announce("task:success", self.sent_at, **facts)

    def count(self, metrics: Metrics) -> None:
        metrics.fires.update(self._types)
        metrics.attempts["failed"] += self.failed_runs
        metrics.missed += self.missed
        metrics.observe_lateness(sorted(self._due_times), self.sent_at)


def _identify(fires: dict[str, list[Fire]], topic: str, index: int) -> Hashable:
    # A timer that is started again with the same `at` has the same fire id, but is a new fire.
    fire = fires[topic][index]
    return topic, fire.id, fire.started_at
