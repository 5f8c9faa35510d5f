"""What was sent, acknowledged and received. Times are epoch milliseconds."""

from msgspec import Struct


class Command(Struct, gc=False):
    #: When nsqd said OK, and when the scheduler's reply was published.
    accepted: int | None = None
    answered: int | None = None


class Fire(Struct, gc=False):
    due: int
    #: By nsqd's timestamp, which is the earliest that anyone could see it.
    published: int
    fire_id: str


class Timer(Struct, gc=False):
    """A one-shot may later be modified to `moved_to`, cancelled or paused."""

    times: tuple[int, ...]
    start: Command
    fires: list[Fire] = []
    modify: Command | None = None
    moved_to: int | None = None
    cancel: Command | None = None
    pause: Command | None = None


class Fault(Struct):
    kind: str
    began: int
    #: When the process was thawed or accepted connections again, or the proxy was healed.
    ended: int


class Record(Struct):
    timers: list[Timer] = []
    faults: list[Fault] = []
