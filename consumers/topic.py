"""Takes commands from the scheduler's NSQ topic. A message is finished only after its commit."""

import asyncio
from collections import deque
from dataclasses import dataclass
from itertools import chain

from ..bugs import report_bug
from ..bus.subscriber import Message, Subscriber
from ..engine.consumer import Consumer, Host
from ..errors import Unavailable
from ..model.ordering.stamp import IN_TIME_MS, NS_PER_MS


@dataclass
class _Delivery:
    """Messages that arrived together, and are finished or requeued together."""

    messages: list[Message]
    #: Timers due after this wait for them.
    sent_at: int
    #: None while they are being worked on.
    is_applied: bool | None = None


class TopicConsumer(Consumer):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        settings = host.settings
        #: In the order received.
        self._unfinished: deque[_Delivery] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stopping = False
        self._subscriber = Subscriber(
            host.cluster, settings.scheduler_topic, settings.scheduler_channel, self._receive
        )
        host.store.on_change.append(self._pause_or_resume)
        host.admission.on_granted.append(self._pause_or_resume)

    @property
    def problem(self) -> str | None:
        return self._subscriber.problem or self.host.admission.problem

    def connections(self) -> dict[str, bool]:
        return self._subscriber.connections()

    def start(self) -> None:
        self._subscriber.start()
        self._pause_or_resume()

    async def stop(self) -> None:
        self._stopping = True
        self._pause_or_resume()
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self._subscriber.close()

    def caught_up_to(self, now: int) -> int:
        return min([now, *(each.sent_at for each in self._unfinished if each.is_applied is None)])

    def _pause_or_resume(self) -> None:
        # Without the database, this node leaves the commands to one that can still store them.
        is_unable = self._stopping or self.host.store.problem or not self.host.admission.is_granted
        (self._subscriber.pause if is_unable else self._subscriber.resume)()

    def _receive(self, messages: list[Message]) -> None:
        now = self.host.clock.now()
        oldest = min([message.timestamp for message in messages]) // NS_PER_MS
        # A deferred message has an old timestamp. The horizon already covers what is older than
        # IN_TIME_MS, so no message needs to hold timers back further than that.
        delivery = _Delivery(messages, min(max(oldest, now - IN_TIME_MS), now))
        self._unfinished.append(delivery)
        task = asyncio.create_task(self._apply(delivery))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _apply(self, delivery: _Delivery) -> None:
        host, last, is_applied = self.host, delivery.messages[-1], False
        try:
            shift_ns = await host.clocks.correction_ns(last.connection.address, last.timestamp)
            parse = host.intake.parse
            requests = (parse(m.body, m.timestamp + shift_ns, m.id) for m in delivery.messages)
            await host.intake.apply(
                chain.from_iterable(requests), delivery.sent_at, self._subscriber.note_progress
            )
            is_applied = True
        except Unavailable:
            pass
        except Exception as error:
            report_bug(error, "TopicConsumer")
        delivery.is_applied = is_applied
        # In the order received, so that nsqd's count of finished messages says which they are.
        while self._unfinished and self._unfinished[0].is_applied is not None:
            first = self._unfinished.popleft()
            answer = self._subscriber.finish if first.is_applied else self._subscriber.requeue
            answer(first.messages)
