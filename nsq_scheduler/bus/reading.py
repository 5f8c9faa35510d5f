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
    user_agent: str = ""
    ready_count: int = 0

    @property
    def is_taking(self) -> bool:
        """Whether it asks for messages, or has had some."""
        return self.ready_count > 0 or self.message_count > 0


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
    channel_name: str = ""


class Topic(Queue):
    channels: list[Channel]
    topic_name: str = ""


class _Stats(Struct):
    start_time: int
    topics: list[Topic] | None


_decode = msgspec.json.Decoder(_Stats).decode


class Reading(Struct):
    start_time: int
    topic: Topic
    channel: Channel


def parse_reading(body: bytes, topic_name: str, channel_name: str) -> Reading | None:
    """None if the channel is not there; nsqd 1.0 then lists all others. Raises ValueError."""
    try:
        stats = _decode(body)
    except msgspec.DecodeError as error:
        raise ValueError(f"the answer is not nsqd's ({error})") from None
    for topic in stats.topics or ():
        for channel in topic.channels:
            if topic.topic_name == topic_name and channel.channel_name == channel_name:
                return Reading(stats.start_time, topic, channel)
    return None
