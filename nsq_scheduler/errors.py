"""The errors that the scheduler raises on purpose."""


class SchedulerError(Exception):
    """The base of them all. The text is fit to show to a user."""


class Invalid(SchedulerError, ValueError):
    """Input that can never work. `field` is the dotted path to the fault, or empty."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.field = field
        self.message = message

    def under(self, parent: str) -> "Invalid":
        """The same fault, seen from the object that holds this one as `parent`."""
        return Invalid(".".join(filter(None, (parent, self.field))), self.message)

    def bare(self) -> "Invalid":
        """A copy to keep. The traceback of this one holds on to all the input."""
        return Invalid(self.field, self.message)


class Unavailable(SchedulerError):
    """The store or the bus cannot be used now. What was asked may or may not have happened."""


class Contended(Unavailable):
    """Another transaction holds a lock that is needed. The store is there, and nothing changed."""


class Misconfigured(SchedulerError):
    """The daemon cannot work with these settings, and waiting will not help."""
