"""Proves from one nsqd's statistics that all messages it accepted before some time are finished.

Each reading starts a mark, which follows the messages before it through the topic's queue, the
channel's queue and the clients. A reading is not atomic, and a message is in no count while it
moves between two of these, so a mark enters the next one only at the next reading.

Clients must finish the messages of a connection in the order received. There is no I/O here.
"""

from collections import deque
from math import inf

from .reading import Channel, Client, Queue, Reading

#: Finishes during a reading can hide a lost message by chance, but not this many times running.
BALANCED_READINGS = 3
#: How much of what seems to have left a queue that is not empty is believed.
COUNTED_SHARE = 0.9
#: For each stage. Losing the oldest only makes the proof move in larger steps.
MAX_MARKS = 10_000

_ClientKey = tuple[str, int]


class _Line:
    """Marks that wait in one of nsqd's queues.

    That is two queues, memory and disk, each first in, first out. A message goes to disk only
    while memory is full, and nsqd does not say from which of them it has delivered.
    """

    def __init__(self) -> None:
        #: At least this many have left each of them.
        self._left_memory = self._left_disk = 0.0
        #: The time of each mark, and what those two counts must reach for it to be through.
        self._marks: deque[tuple[float, float, float]] = deque(maxlen=MAX_MARKS)
        self._memory_holds = 0
        self._is_disk_only = False

    def move(self, was: Queue, now: Queue, delivered: int) -> None:
        # One count is read before the depth and one after it, so either may be a little too high.
        arrived = now.message_count - was.message_count
        left = COUNTED_SHARE * min(delivered, arrived + was.depth - now.depth)
        disk_fell = was.backend_depth - now.backend_depth
        self._memory_holds = max(self._memory_holds, was.memory_depth, now.memory_depth)
        # As with --mem-queue-size=0. In such a topic, deferred messages still go past the disk.
        is_disk_only = self._is_disk_only or (disk_fell < 0 and not delivered)
        self._is_disk_only = is_disk_only and not now.memory_depth and isinstance(now, Channel)
        self._left_disk += max(disk_fell, left if self._is_disk_only else 0, 0)
        # Either nothing went to disk, or memory was full and has lost what now fits in it.
        room = self._memory_holds - now.memory_depth
        self._left_memory += max(min(left - max(disk_fell, 0), room), 0)
        if self._marks and not now.memory_depth:
            self._left_memory = max(self._left_memory, self._marks[-1][1])

    def pass_on(self, joining: float | None, now: Queue) -> float | None:
        """Put a mark behind all that waits now. Returns the latest mark that has come through."""
        memory, disk, marks = self._left_memory, self._left_disk, self._marks
        if joining is not None:
            marks.append((joining, memory + now.memory_depth, disk + now.backend_depth))
        through = None
        while marks and (not now.depth or (marks[0][1] <= memory and marks[0][2] <= disk)):
            through = marks.popleft()[0]
        return through


class Proof:
    def __init__(self) -> None:
        #: All that nsqd accepted, or released from deferral, before this time is finished.
        self.finished_before = -inf
        self._last: Reading | None = None
        self._clients: dict[_ClientKey, Client] = {}
        self._forget_marks()

    def _forget_marks(self) -> None:
        self._topic, self._channel = _Line(), _Line()
        #: The marks that came through each queue at the last reading.
        self._left_topic: float | None = None
        self._left_channel: float | None = None
        #: The time of each mark, and the finish count that each client must reach.
        self._with_clients: deque[tuple[float, dict[_ClientKey, int]]] = deque(maxlen=MAX_MARKS)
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
            self._forget_marks()  # Older messages may be back in the queue.

        if self._left_channel is not None:
            owed = {key: c.finish_count + c.in_flight_count for key, c in clients.items()}
            self._with_clients.append((self._left_channel, owed))
        self._left_channel = self._channel.pass_on(self._left_topic, channel)
        self._left_topic = self._topic.pass_on(asked_at, topic)

        # What is in flight to no client was lost with a connection, and has yet to time out.
        is_balanced = channel.in_flight_count in (0, _held(channel.clients))
        self._balanced = self._balanced + 1 if is_balanced else 0
        while self._with_clients and self._balanced >= BALANCED_READINGS:
            mark, owed = self._with_clients[0]
            if channel.in_flight_count and any(clients[k].finish_count < owed[k] for k in owed):
                break
            self.finished_before = max(self.finished_before, mark)
            self._with_clients.popleft()
        self._unchanged = self._unchanged + 1 if reading == last else 0
        if self._unchanged >= 2 and not (topic.depth or channel.depth or channel.in_flight_count):
            self.finished_before = asked_at  # Nothing can be on its way for three readings.

    @property
    def obstacle(self) -> str:
        """What the last reading shows to be unfinished."""
        if not self._last:
            return "its statistics have not been read yet"
        topic, channel = self._last.topic, self._last.channel
        for name, queue in (("topic", topic), ("channel", channel)):
            if queue.paused and queue.depth:
                return f"the {name} is paused, with {_messages(queue.depth)} in it"
        if waiting := topic.depth + channel.depth:
            return f"a backlog of {_messages(waiting)}"
        if (lost := channel.in_flight_count - _held(channel.clients)) > 0:
            return f"{_messages(lost)} lost with a connection must time out"
        if names := sorted({c.client_id for c in channel.clients if c.in_flight_count > 0}):
            return f"{_messages(_held(channel.clients))} still with {', '.join(names)}"
        return "its statistics are slow to come"


def _setbacks(reading: Reading) -> tuple[int, int, int]:
    return reading.start_time, reading.channel.requeue_count, reading.channel.timeout_count


def _held(clients: list[Client]) -> int:
    # Emptying a channel can leave a client's count below zero.
    return sum(max(client.in_flight_count, 0) for client in clients)


def _messages(count: int) -> str:
    return f"{count:,} message{'s' * (count != 1)}"
