"""The six commands, written once for both clients and for batches."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from msgspec import UNSET, Raw, UnsetType

from ..errors import Invalid
from .encoding import Time, encode, given, moment, several

R = TypeVar("R")
Name = str | int
Command = dict[str, Any]


class Sending(TypedDict, total=False):
    #: When the command was decided on, if it is sent later, as from an outbox.
    sent_at: Time


class Commands(ABC, Generic[R]):
    def start(
        self,
        id: Name | None,
        schedule: Mapping[str, Any],
        action: Mapping[str, Any],
        *,
        tags: Iterable[Name] | None = None,
        paused: bool | None = None,
        if_exists: Literal["replace", "keep"] | None = None,
        notify: str | None = None,
        **sending: Unpack[Sending],
    ) -> R:
        """Define a timer whole. An id of None makes one up, and the reply tells it."""
        # Made here, so that a command which is published twice is still one timer.
        command = {"type": "start", "id": uuid.uuid4().hex if id is None else id}
        options = given(tags=several(tags), paused=paused, if_exists=if_exists, notify=notify)
        return self._issue(command | _parts(schedule, action) | options, **sending)

    def modify(
        self,
        id: Name,
        schedule: Mapping[str, Any] | None = None,
        action: Mapping[str, Any] | None = None,
        *,
        notify: str | UnsetType | None = UNSET,
        **sending: Unpack[Sending],
    ) -> R:
        """Replace the parts given. A `notify` of None removes it."""
        command = {"type": "modify", "id": id} | _parts(schedule, action)
        return self._issue(command | ({} if notify is UNSET else {"notify": notify}), **sending)

    def cancel(
        self, id: Name | None = None, *, tag: Name | None = None, **sending: Unpack[Sending]
    ) -> R:
        return self._issue(_control("cancel", id, tag), **sending)

    def pause(
        self, id: Name | None = None, *, tag: Name | None = None, **sending: Unpack[Sending]
    ) -> R:
        return self._issue(_control("pause", id, tag), **sending)

    def resume(
        self, id: Name | None = None, *, tag: Name | None = None, **sending: Unpack[Sending]
    ) -> R:
        return self._issue(_control("resume", id, tag), **sending)

    def trigger(self, id: Name, **sending: Unpack[Sending]) -> R:
        """Fire once now, and leave the schedule alone."""
        return self._issue({"type": "trigger", "id": id}, **sending)

    def _issue(self, command: Command, sent_at: Time | None = None) -> R:
        return self._take(command if sent_at is None else command | {"sent_at": moment(sent_at)})

    @abstractmethod
    def _take(self, command: Command) -> R: ...


class Batch(Commands[None]):
    """Collects commands for `client.send`, which applies them in order."""

    def __init__(self) -> None:
        self._commands: list[Command] = []

    def __iter__(self) -> Iterator[Command]:
        return iter(self._commands)

    def __len__(self) -> int:
        return len(self._commands)

    def _take(self, command: Command) -> None:
        self._commands.append(command)


def _control(kind: str, id: Name | None, tag: Name | None) -> Command:
    if (id is None) == (tag is None):
        raise Invalid("id", "give either an id or a tag")
    return given(type=kind, id=id, tag=tag)


def _parts(schedule: Mapping[str, Any] | None, action: Mapping[str, Any] | None) -> Command:
    """As JSON at once, so that what the caller does to them afterwards changes nothing."""
    from ..schedules import read_schedule  # It loads pydantic, which the command line avoids.

    texts = {name: encode(part) for name, part in given(schedule=schedule, action=action).items()}
    if schedule is not None:
        try:
            read_schedule(texts["schedule"])  # A caller that does not wait would never hear.
        except Invalid as error:
            raise error.under("schedule") from None
    return {name: Raw(text) for name, text in texts.items()}
