"""The order of commands, which NSQ does not keep."""

from msgspec import Struct

NS_PER_MS = 1_000_000
#: A command that nsqd accepted this long before a due time is applied before that time fires.
IN_TIME_MS = 100


class Stamp(Struct, frozen=True, order=True, array_like=True, gc=False):
    """When a command was sent. Stamps compare field by field."""

    #: The time of receipt in ms, or an earlier `sent_at`. It serves only for ordering.
    order: int
    received_ns: int
    #: nsqd's message id, or a like value from another source. It breaks ties.
    source: bytes
    #: The command's place in its array.
    position: int

    @property
    def received(self) -> int:
        """In ms, rounded up so that a duration counted from it never ends early."""
        return -(-self.received_ns // NS_PER_MS)

    def sent_at(self, time: int | None) -> "Stamp":
        """This stamp for a command that says when it was sent. Only an earlier time counts."""
        if time is None or time >= self.order:
            return self
        return Stamp(time, self.received_ns, self.source, self.position)

    def later_than(self, other: "Stamp | None") -> "Stamp":
        """This stamp, moved just past `other` unless it is there already."""
        if other is None or self > other:
            return self
        return Stamp(other.order + 1, self.received_ns, self.source, self.position)


def newer(stamp: Stamp, than: Stamp | None) -> bool:
    return than is None or stamp > than
