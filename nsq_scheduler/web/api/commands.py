"""Commands as they are written on the bus, singly or in an array."""

from codecs import BOM_UTF8
from datetime import datetime
from types import GenericAlias
from typing import Annotated, Any

import msgspec
from msgspec import Raw
from pydantic import Field, RootModel

from ...errors import Invalid
from ...model.commands.parser import MAX_ARRAY, MAX_COMMAND
from ...model.commands.request import Request, Status
from ...model.masks import mask_path
from ...model.views import View
from ...validation import Input
from ..calls import Call, Refused, Route
from .shapes import Fault, Output
from .timers import Timer

#: A tuple, because msgspec stops at its first item too many, and checks a list only at its end.
_read_full_array = msgspec.json.Decoder(GenericAlias(tuple, (Raw,) * MAX_ARRAY)).decode


class CommandsQuery(Input):
    timers: Annotated[bool, Field(description="False leaves `timer` out of the replies.")] = True
    dry_run: Annotated[bool, Field(description="Answer as usual, and change nothing.")] = False


class Reply(Output):
    type: str | None
    id: str | None
    ref: Any
    status: Status
    timer: Timer | None = None
    tag: str | None = None
    changes: Annotated[
        dict[str, tuple[Any, Any]] | None, Field(description="Of an update: old and new values.")
    ] = None
    times: Annotated[list[datetime] | None, Field(description="Of a backfill.")] = None
    error: Fault | None = None


class Replies(RootModel[Reply | list[Reply]]):
    """One reply for a command, or an array of them for an array."""


async def commands(call: Call) -> View | list[View]:
    query, body = call.query, call.body.removeprefix(BOM_UTF8)
    may_only_read = not call.may_write
    if may_only_read and not query.dry_run:
        cause = "this needs write access, and the token has read, which allows only a dry run"
        raise Refused(403, "Authorization", cause)
    _check_length(body)

    def admit(requests: list[Request]) -> None:
        access = call.caller.access
        if access != "admin" and any(each.command.type == "erase" for each in requests):
            cause = f"an erase needs admin access, and the token has {access}"
            raise Refused(403, "Authorization", cause)

    await call.engine.admission.wait()
    requests = await call.engine.intake.apply_now(
        call.body, query.timers, query.dry_run, call.author, hide_secrets=may_only_read, admit=admit
    )
    if may_only_read:
        for request in requests:
            _mask_changed_path(request)
    replies = [request.reply() | {"timer": call.visible(request.timer)} for request in requests]
    if not query.timers:
        for reply in replies:
            del reply["timer"]
    if len(requests) != 1 or requests[0].text != body:  # It was split, so it is an array.
        return replies
    error = requests[0].error
    if error and not error.field and requests[0].command.type is None:
        raise error  # The body as a whole is unreadable, so there is no command to reply to.
    return replies[0]


def _mask_changed_path(request: Request) -> None:
    """A backdated command can bring in an action from the journal, where none is masked."""
    if request.changes and (urls := request.changes.get("action.url")):
        old, new = (mask_path({"url": url})["url"] for url in urls)
        request.changes["action.url"] = old, new


def _check_length(body: bytes) -> None:
    """Refuse a long array before it is split, which takes some 70 bytes for each item."""
    if len(body) > MAX_COMMAND and body.lstrip()[:1] == b"[":
        try:
            # Without its closing bracket it cannot be too short, only too long or cut off.
            _read_full_array(body.rstrip()[:-1])
        except msgspec.ValidationError:
            raise Invalid("", f"an array may hold {MAX_ARRAY:,} commands at most") from None
        except (msgspec.DecodeError, RecursionError):
            pass


ROUTES = (
    Route(
        "POST",
        "/api/commands",
        commands,
        "Apply commands",
        Replies,
        "BusMessage",
        CommandsQuery,
        max_body=16 * MAX_COMMAND,
        access="read",
    ),
)
