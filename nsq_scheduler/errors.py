"""The errors that the scheduler raises on purpose."""

from collections.abc import Sequence


class SchedulerError(Exception):
    """The base of them all. The text is fit to show to a user."""


class Invalid(SchedulerError, ValueError):
    """Input that can never work. `field` is the dotted path to the fault, or empty.

    `others` are more faults of the same input, so that a form can show them all at once.
    """

    def __init__(self, field: str, message: str, others: Sequence["Invalid"] = ()) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.field = field
        self.message = message
        self.others = others

    def under(self, parent: str) -> "Invalid":
        """The same fault, seen from the object that holds this one as `parent`."""
        path = ".".join(filter(None, (parent, self.field)))
        return Invalid(path, self.message, [other.under(parent) for other in self.others])

    def bare(self) -> "Invalid":
        """A copy to keep. The traceback of this one holds on to all the input."""
        return self.under("")

    def shown(self) -> dict[str, object]:
        """As replies and the HTTP API give it."""
        others = {"others": [other.shown() for other in self.others]} if self.others else {}
        return {"field": self.field, "message": self.message, **others}


class Unavailable(SchedulerError):
    """The store or the bus cannot be used now. What was asked may or may not have happened."""


class Contended(Unavailable):
    """Another transaction holds a lock that is needed. The store is there, and nothing changed."""


class Disconnected(Unavailable):
    """The connection to the database has broken, or could not be made."""


class Misconfigured(SchedulerError):
    """The daemon cannot work with these settings, and waiting will not help."""
