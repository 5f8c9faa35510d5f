"""Checks made before sending, because a caller that does not wait would never hear of a fault.

They are the daemon's own. Those load pydantic, which the command line avoids, so they load on use.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ..errors import Invalid


def check_schedule(text: bytes) -> None:
    from ..schedules import read_schedule

    try:
        read_schedule(text)
    except Invalid as error:
        raise error.under("schedule") from None


def check_topic(field: str, name: object) -> None:
    _check(field, name, _validators()["notify"])


def check_table(name: object) -> None:
    _check("table", name, _validators()["table"])


def check_fields(command: Mapping[str, Any]) -> None:
    for field, validate in _validators().items():
        if (value := command.get(field)) is not None:
            _check(field, value, validate)


def _check(field: str, value: object, validate: Callable[[object], object]) -> None:
    try:
        validate(value)
    except ValueError as error:
        fault = error.errors()[0]  # type: ignore[attr-defined]
        raise Invalid(field, fault["msg"].removeprefix("Value error, ")) from None


@cache
def _validators() -> dict[str, Callable[[object], object]]:
    from pydantic import TypeAdapter

    from ..model.commands.fields import Note, Remark
    from ..validation import TableName, Topic

    kinds = {"notify": Topic, "note": Note, "by": Remark, "reason": Remark, "table": TableName}
    return {field: TypeAdapter(kind).validator.validate_python for field, kind in kinds.items()}
