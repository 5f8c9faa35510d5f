"""Proves from one nsqd's statistics that all messages it accepted before some time are finished.

A message passes three stages: the topic's queue, the channel's queue and a client. Each reading
puts a watermark, the time of the reading, behind all the messages in the first stage. It moves on
when the counts show that those have left the stage. Once it has passed the clients, all messages
from before its time are finished.

A reading is not atomic, and a message is in no count while it moves between two stages. So a
watermark that leaves one stage enters the next only at the next reading.

Clients must finish the messages of a connection in the order received. There is no I/O here.
"""

from collections import deque
from math import inf

from .reading import Channel, Client, Queue, Reading

#: A reading is balanced if the clients account for all that the channel has in flight. One can be
#: so by chance, as the counts are taken at different moments, but not this many in a row.
BALANCED_READINGS = 3
#: The counts of a busy queue can overstate how many messages have left it. We believe this share.
COUNTED_SHARE = 0.9
#: For each stage. Losing the oldest only makes the proof move in larger steps.
MAX_WATERMARKS = 10_000

_ClientKey = tuple[str, int]
_FinishCounts = dict[_ClientKey, int]


class _QueueStage:
    """Watermarks that wait in one of nsqd's queues.

    That is two queues, memory and disk, each first in, first out. A message goes to disk only
    while memory is full, and nsqd does not say from which of them it has delivered.
    """

    def __init__(self) -> None:
        #: At least this many have left each of them.
        self._left_memory = self._left_disk = 0.0
        #: Each watermark, and what those two counts must reach before it leaves the queue.
        self._watermarks: deque[tuple[float, float, float]] = deque(maxlen=MAX_WATERMARKS)
        #: The most that has been seen in memory, which is at most nsqd's --mem-queue-size.
        self._memory_size = 0
        self._is_disk_only = False

    def move(self, was: Queue, now: Queue, delivered: int) -> None:
        # One count is read before the depth and one after it, so either may be a little too high.
        arrived = now.message_count - was.message_count
        left = COUNTED_SHARE * min(delivered, arrived + was.depth - now.depth)
        disk_fell = was.backend_depth - now.backend_depth
        self._memory_size = max(self._memory_size, was.memory_depth, now.memory_depth)
        # With --mem-queue-size=0, all of a channel's messages go by the disk. Not so a topic's,
        # which keeps deferred ones in memory.
        is_disk_only = self._is_disk_only or (disk_fell < 0 and not delivered)
        self._is_disk_only = is_disk_only and not now.memory_depth and isinstance(now, Channel)
        self._left_disk += max(disk_fell, left if self._is_disk_only else 0, 0)
        # Either nothing went to disk, or memory was full and has lost what now fits in it.
        room = self._memory_size - now.memory_depth
        self._left_memory += max(min(left - max(disk_fell, 0), room), 0)
        if self._watermarks and not now.memory_depth:
            self._left_memory = max(self._left_memory, self._watermarks[-1][1])

    def pass_on(self, joining: float | None, now: Queue) -> float | None:
        """Put a watermark behind all that waits. Returns the latest one that has left the queue."""
        memory, disk, waiting = self._left_memory, self._left_disk, self._watermarks
        if joining is not None:
            waiting.append((joining, memory + now.memory_depth, disk + now.backend_depth))
        through = None
        while waiting and (not now.depth or (waiting[0][1] <= memory and waiting[0][2] <= disk)):
            through = waiting.popleft()[0]
        return through


class Proof:
    def __init__(self) -> None:
        #: All that nsqd accepted, or released from deferral, before this time is finished.
        self.finished_before = -inf
        self._last: Reading | None = None
        self._clients: dict[_ClientKey, Client] = {}
        self._forget_watermarks()

    def _forget_watermarks(self) -> None:
        self._topic, self._channel = _QueueStage(), _QueueStage()
        #: The watermarks that left each queue at the last reading.
        self._left_topic: float | None = None
        self._left_channel: float | None = None
        #: Each watermark, and the finish count that each client must reach.
        self._with_clients: deque[tuple[float, _FinishCounts]] = deque(maxlen=MAX_WATERMARKS)
        self._balanced = self._unchanged = 0

    def note(self, asked_at: float, reading: Reading) -> None:
        """Take the next reading. It must have been asked for after the last one came."""
        topic, channel = reading.topic, reading.channel
        last, self._last = self._last, reading
        before = self._clients
        clients = self._clients = {(c.remote_address, c.connect_ts): c for c in channel.clients}

        if last and _setbacks(last) == _setbacks(reading) and before.keys() <= clients.keys():
            sent = sum(clients[key].message_count - c.message_count for key, c in before.items())
            self._topic.move(last.topic, topic, channel.message_count - last.channel.message_count)
            self._channel.move(last.channel, channel, sent)
        else:
            self._forget_watermarks()  # Older messages may be back in the queue.

        if self._left_channel is not None:
            owed = {key: c.finish_count + c.in_flight_count for key, c in clients.items()}
            self._with_clients.append((self._left_channel, owed))
        self._left_channel = self._channel.pass_on(self._left_topic, channel)
        self._left_topic = self._topic.pass_on(asked_at, topic)

        # What is in flight to no client was lost with a connection, and has yet to time out.
        is_balanced = channel.in_flight_count in (0, _held(channel.clients))
        self._balanced = self._balanced + 1 if is_balanced else 0
        while self._with_clients and self._balanced >= BALANCED_READINGS:
            watermark, owed = self._with_clients[0]
            if channel.in_flight_count and any(clients[k].finish_count < owed[k] for k in owed):
                break
            self.finished_before = max(self.finished_before, watermark)
            self._with_clients.popleft()
        self._unchanged = self._unchanged + 1 if reading == last else 0
        if self._unchanged >= 2 and not (topic.depth or channel.depth or channel.in_flight_count):
            self.finished_before = asked_at  # No message stays uncounted for three readings.

    @property
    def pause(self) -> str | None:
        """Set if the last reading shows messages waiting in a paused topic or channel."""
        if last := self._last:
            for name, queue in (("topic", last.topic), ("channel", last.channel)):
                if queue.paused and queue.depth:
                    return f"the {name} is paused, with {_messages(queue.depth)} in it"
        return None

    @property
    def obstacle(self) -> str:
        """What the last reading shows to be unfinished."""
        if not self._last:
            return "its statistics have not been read yet"
        topic, channel = self._last.topic, self._last.channel
        if pause := self.pause:
            return pause
        if waiting := topic.depth + channel.depth:
            return f"a backlog of {_messages(waiting)}"
        if (lost := channel.in_flight_count - _held(channel.clients)) > 0:
            return f"{_messages(lost)} lost with a connection must time out"
        if names := sorted({c.client_id for c in channel.clients if c.in_flight_count > 0}):
            return f"{_messages(_held(channel.clients))} still with {', '.join(names)}"
        return "its statistics are slow to come"


def _setbacks(reading: Reading) -> tuple[int, int, int]:
    """These change whenever messages may have gone back into the queue."""
    return reading.start_time, reading.channel.requeue_count, reading.channel.timeout_count


def _held(clients: list[Client]) -> int:
    # Emptying a channel can leave a client's count below zero.
    return sum(max(client.in_flight_count, 0) for client in clients)


def _messages(count: int) -> str:
    return f"{count:,} message{'s' * (count != 1)}"
