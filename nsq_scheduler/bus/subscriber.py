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

MAX_BYTES_IN_HAND = 16 * 1024 * 1024
#: What a message costs us in memory besides its body.
MESSAGE_OVERHEAD = 256
TOUCH_EVERY_SECONDS = 0.5
#: With no progress for this long, it takes no more and lets nsqd give what it holds to others.
STUCK_AFTER_SECONDS = 1.5
CLOSE_TIMEOUT_SECONDS = 1.0
#: nsqd may be in the middle of sending one more message when it confirms a CLS.
STRAGGLER_WAIT_SECONDS = 0.05


class Subscriber:
    """Starts paused. A message is in hand from `on_messages` until `finish` or `requeue`.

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
            self._regulate,
        )
        self._on_messages = on_messages
        self._paused = True
        self._closing = False
        self._in_hand: dict[Message, float] = {}  # and since when
        self._body_bytes = 0
        self._moved_at = 0.0
        self._is_stuck = False
        self._touch_timer: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self._subscriptions.start()

    def resume(self) -> None:
        self._paused = False
        self._regulate()

    def pause(self) -> None:
        """Ask for no more. What nsqd has already sent still arrives."""
        self._paused = True
        self._regulate()

    def note_progress(self) -> None:
        """Work on the messages in hand is going on, although none is finished yet."""
        self._moved_at, self._is_stuck = time.monotonic(), False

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
        self.requeue(list(self._in_hand))
        try:
            await asyncio.gather(
                *(each.leave(CLOSE_TIMEOUT_SECONDS) for each in self._subscriptions)
            )
            await asyncio.sleep(STRAGGLER_WAIT_SECONDS)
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

    def _regulate(self) -> None:
        held = self._body_bytes + MESSAGE_OVERHEAD * len(self._in_hand)
        wanted = not (self._paused or self._closing or self._is_stuck) and held < MAX_BYTES_IN_HAND
        for subscription in self._subscriptions:
            subscription.set_flow(wanted)

    def _received(self, messages: list[Message]) -> None:
        if not self._in_hand:
            self.note_progress()
        self._in_hand.update(dict.fromkeys(messages, time.monotonic()))
        self._body_bytes += sum([len(message.body) for message in messages])
        messages[0].connection.in_flight += len(messages)
        if self._closing:
            self.requeue(messages)
            return
        self._regulate()
        self._touch_later()
        self._on_messages(messages)

    def _release(self, messages: Iterable[Message], verb: bytes, end: bytes) -> None:
        released = [each for each in messages if self._in_hand.pop(each, None) is not None]
        self._body_bytes -= sum([len(message.body) for message in released])
        self.note_progress()
        ids = _ids_by_connection(released)
        for connection in ids:
            connection.in_flight -= len(ids[connection])
        # The windows first, or nsqd would refill a bulk connection that is about to close.
        self._regulate()
        _answer(ids, verb, end)

    def _touch_later(self) -> None:
        if self._in_hand and not self._touch_timer:
            self._touch_timer = asyncio.get_running_loop().call_later(
                TOUCH_EVERY_SECONDS, self._touch
            )

    def _touch(self) -> None:
        now, oldest = time.monotonic(), next(iter(self._in_hand), None)
        # Each delivery gets longer, so that a message which is merely slow is finished in the end.
        if oldest and now - self._moved_at > STUCK_AFTER_SECONDS * oldest.attempts:
            self._is_stuck = True
            self._regulate()
        else:
            old = [m for m, since in self._in_hand.items() if since <= now - TOUCH_EVERY_SECONDS]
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
