"""The commands, written once for both clients and for batches."""

import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack

from msgspec import UNSET, Raw, UnsetType

from ..errors import Invalid
from .checks import check_fields, check_schedule, check_topic
from .encoding import Time, encode, given, moment, several

R = TypeVar("R")
Name = str | int
Command = dict[str, Any]


class Sending(TypedDict, total=False):
    #: When the command was decided on, if it is sent later, as from an outbox.
    sent_at: Time
    #: Who and why, for the timer's history.
    by: str
    reason: str
    #: Over HTTP: change nothing unless the timer still has this `version`.
    if_version: str
    #: W3C Trace Context. The default is that of OpenTelemetry's current span, if there is one.
    traceparent: str
    tracestate: str


class Commands(ABC, Generic[R]):
    def start(
        self,
        id: Name | None,
        schedule: Mapping[str, Any],
        action: Mapping[str, Any],
        *,
        tags: Iterable[Name] | None = None,
        paused: bool | None = None,
        if_exists: Literal["replace", "keep", "update"] | None = None,
        notify: str | None = None,
        note: str | None = None,
        **sending: Unpack[Sending],
    ) -> R:
        """Define a timer whole. An id of None makes one up, and the reply tells it."""
        # Made here, so that a command which is published twice is still one timer.
        command = {"type": "start", "id": uuid.uuid4().hex if id is None else id}
        options = given(
            tags=several(tags), paused=paused, if_exists=if_exists, notify=notify, note=note
        )
        return self._issue(command | _parts(schedule, action) | options, **sending)

    def modify(
        self,
        id: Name,
        schedule: Mapping[str, Any] | None = None,
        action: Mapping[str, Any] | None = None,
        *,
        tags: Iterable[Name] | None = None,
        paused: bool | None = None,
        notify: str | UnsetType | None = UNSET,
        note: str | UnsetType | None = UNSET,
        **sending: Unpack[Sending],
    ) -> R:
        """Replace the parts given. A `notify` or `note` of None removes it."""
        command = given(type="modify", id=id, tags=several(tags), paused=paused)
        command |= {k: v for k, v in (("notify", notify), ("note", note)) if v is not UNSET}
        return self._issue(command | _parts(schedule, action), **sending)

    def cancel(
        self, id: Name | None = None, *, tag: Name | None = None, **sending: Unpack[Sending]
    ) -> R:
        return self._issue(_control("cancel", id, tag), **sending)

    def erase(
        self, id: Name | None = None, *, tag: Name | None = None, **sending: Unpack[Sending]
    ) -> R:
        """Cancel, and remove all but the id. By tag it goes on until `is_erasing` is False."""
        return self._issue(_control("erase", id, tag), **sending)

    def pause(
        self, id: Name | None = None, *, tag: Name | None = None, **sending: Unpack[Sending]
    ) -> R:
        return self._issue(_control("pause", id, tag), **sending)

    def resume(
        self, id: Name | None = None, *, tag: Name | None = None, **sending: Unpack[Sending]
    ) -> R:
        return self._issue(_control("resume", id, tag), **sending)

    def trigger(self, id: Name, *, key: str | None = None, **sending: Unpack[Sending]) -> R:
        """Fire once now, and leave the schedule alone. A repeat with its `key` does not fire."""
        return self._issue({"type": "trigger", "id": id} | given(key=key), **sending)

    def backfill(
        self,
        id: Name,
        since: Time,
        until: Time,
        *,
        key: str | None = None,
        **sending: Unpack[Sending],
    ) -> R:
        """Fire once for each time of the schedule in this span, both ends included."""
        command = {"type": "trigger", "id": id, "from": moment(since), "to": moment(until)}
        return self._issue(command | given(key=key), **sending)

    def _issue(self, command: Command, **sending: Unpack[Sending]) -> R:
        if unknown := sending.keys() - Sending.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if sending:
            command |= given(**sending)
            if "sent_at" in command:
                command["sent_at"] = moment(command["sent_at"])
        # A program that has not loaded OpenTelemetry has no span.
        if "opentelemetry.trace" in sys.modules and "traceparent" not in command:
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

            TraceContextTextMapPropagator().inject(command)
        check_fields(command)
        return self._take(command)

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
    texts = {name: encode(part) for name, part in given(schedule=schedule, action=action).items()}
    if schedule is not None:
        check_schedule(texts["schedule"])
    if isinstance(action, Mapping) and action.get("type") == "publish":
        check_topic("action.topic", action.get("topic"))
    return {name: Raw(text) for name, text in texts.items()}
