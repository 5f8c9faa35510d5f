"""Consumes one channel from every nsqd, in batches."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from nsq import protocol

from ..errors import Misconfigured
from .cluster import Cluster
from .frames import Message, Origin
from .limits import valid_name
from .links import Links
from .subscription import Subscription

__all__ = ["Message", "Subscriber"]

MAX_UNFINISHED_BYTES = 6 * 1024 * 1024
#: What a message costs us in memory besides its body.
MESSAGE_OVERHEAD_BYTES = 256
TOUCH_EVERY_SECONDS = 0.5
#: After this long without progress, we ask for no more messages and stop touching ours, so that
#: they time out and nsqd gives them to another node.
STUCK_AFTER_SECONDS = 1.5
CLOSE_TIMEOUT_SECONDS = 1.0
#: nsqd may be in the middle of sending one more message when it confirms a CLS.
LAST_MESSAGE_WAIT_SECONDS = 0.05


class Subscriber:
    """Starts paused. A message is unfinished from `on_messages` until `finish` or `requeue`.

    One of those two must be called for every message, even if its connection has gone.
    Messages must be finished in the order received: `Proof` counts on that.
    """

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        channel: str,
        on_messages: Callable[[list[Message]], None],
    ) -> None:
        for name in (topic, channel):
            if not valid_name(name):
                raise Misconfigured(f"{name!r} is not a valid name for an NSQ topic or channel")
        command = protocol.subscribe(topic, channel)
        self._subscriptions = Links(
            cluster,
            lambda address: Subscription(address, cluster.config, command, self._received),
            self._links_changed,
        )
        self._on_subscriptions = cluster.on_subscriptions.get((topic, channel))
        self._on_messages = on_messages
        self._paused = True
        self._closing = False
        #: With the time that each arrived, oldest first.
        self._unfinished: dict[Message, float] = {}
        self._body_bytes = 0
        self._progress_at = 0.0
        self._is_stuck = False
        self._touch_timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self._subscriptions.start()

    def resume(self) -> None:
        self._paused = False
        self._update_rdy()

    def pause(self) -> None:
        """Ask for no more. What nsqd has already sent still arrives."""
        self._paused = True
        self._update_rdy()

    def note_progress(self) -> None:
        """Work on the unfinished messages is going on, although none is finished yet."""
        self._progress_at, self._is_stuck = time.monotonic(), False

    def finish(self, messages: Iterable[Message]) -> None:
        self._release(messages, b"FIN ", b"\n")

    def requeue(self, messages: Iterable[Message]) -> None:
        self._release(messages, b"REQ ", b" 0\n")

    async def close(self) -> None:
        """Hand back what is unfinished: nsqd would keep it from other nodes until it times out."""
        if self._closing:
            return
        self._closing = True
        self._subscriptions.stop()
        self.pause()
        self.requeue(list(self._unfinished))
        try:
            await asyncio.gather(
                *(each.leave(CLOSE_TIMEOUT_SECONDS) for each in self._subscriptions)
            )
            await asyncio.sleep(LAST_MESSAGE_WAIT_SECONDS)
        finally:
            self._subscriptions.close()
            if self._touch_timer:
                self._touch_timer.cancel()

    @property
    def problem(self) -> str | None:
        """Why we are subscribed nowhere, or None."""
        return self._subscriptions.problem

    def connections(self) -> dict[str, bool]:
        return self._subscriptions.states()

    def _links_changed(self) -> None:
        self._update_rdy()
        if self._on_subscriptions:
            self._on_subscriptions(self._subscriptions)

    def _update_rdy(self) -> None:
        size = self._body_bytes + MESSAGE_OVERHEAD_BYTES * len(self._unfinished)
        is_stopped = self._paused or self._closing or self._is_stuck
        wanted = not is_stopped and size < MAX_UNFINISHED_BYTES
        for subscription in self._subscriptions:
            subscription.set_flow(wanted)

    def _received(self, messages: list[Message]) -> None:
        if not self._unfinished:
            self.note_progress()
        self._unfinished.update(dict.fromkeys(messages, time.monotonic()))
        self._body_bytes += sum([len(message.body) for message in messages])
        messages[0].connection.in_flight += len(messages)
        if self._closing:
            self.requeue(messages)
            return
        self._update_rdy()
        self._touch_later()
        self._on_messages(messages)

    def _release(self, messages: Iterable[Message], verb: bytes, end: bytes) -> None:
        released = [each for each in messages if self._unfinished.pop(each, None) is not None]
        self._body_bytes -= sum([len(message.body) for message in released])
        self.note_progress()
        ids = _ids_by_connection(released)
        for connection in ids:
            connection.in_flight -= len(ids[connection])
        # RDY goes before FIN, or nsqd would refill a bulk connection that is no longer needed.
        self._update_rdy()
        _answer(ids, verb, end)

    def _touch_later(self) -> None:
        if self._unfinished and not self._touch_timer:
            self._touch_timer = asyncio.get_running_loop().call_later(
                TOUCH_EVERY_SECONDS, self._touch
            )

    def _touch(self) -> None:
        now, oldest = time.monotonic(), next(iter(self._unfinished), None)
        # Each redelivery is allowed more time, so that a slow message is finished in the end.
        if oldest and now - self._progress_at > STUCK_AFTER_SECONDS * oldest.attempts:
            self._is_stuck = True
            self._update_rdy()
        else:
            old = [m for m, at in self._unfinished.items() if at <= now - TOUCH_EVERY_SECONDS]
            _answer(_ids_by_connection(old), b"TOUCH ", b"\n")
        self._touch_timer = None
        self._touch_later()


def _ids_by_connection(messages: list[Message]) -> dict[Origin, list[bytes]]:
    ids = defaultdict(list)
    for message in messages:
        ids[message.connection].append(message.id)
    return ids


def _answer(ids: dict[Origin, list[bytes]], verb: bytes, end: bytes) -> None:
    """One command per id, in one write per connection."""
    for connection in ids:
        connection.send(verb + (end + verb).join(ids[connection]) + end)
