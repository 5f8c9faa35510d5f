"""What nsqd's /stats says about one channel. Fields have nsqd's names."""

import msgspec
from msgspec import Struct


class Client(Struct):
    client_id: str
    remote_address: str
    connect_ts: int
    in_flight_count: int
    message_count: int
    finish_count: int


class Queue(Struct):
    #: Messages that wait, in memory or on disk; and those of them on disk.
    depth: int
    backend_depth: int
    #: All that have ever come in.
    message_count: int
    paused: bool

    @property
    def memory_depth(self) -> int:
        return max(self.depth - self.backend_depth, 0)


class Channel(Queue):
    in_flight_count: int
    deferred_count: int
    requeue_count: int
    timeout_count: int
    clients: list[Client]


class Topic(Queue):
    channels: list[Channel]


class _Stats(Struct):
    start_time: int
    topics: list[Topic] | None


class Reading(Struct):
    start_time: int
    topic: Topic
    channel: Channel


def parse_reading(body: bytes) -> Reading:
    """From the answer to a request for one topic and channel. Raises ValueError."""
    stats = msgspec.json.decode(body, type=_Stats)
    if not (stats.topics and stats.topics[0].channels):
        raise ValueError("the scheduler's channel does not exist there")
    return Reading(stats.start_time, stats.topics[0], stats.topics[0].channels[0])
