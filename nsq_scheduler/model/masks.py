"""Hides secrets in what is shown, and brings them back when a shown action is saved again."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import from_json

from ..errors import Invalid
from ..schedules import BusinessDays
from ..schedules.fields import ScheduleFields
from ..schedules.window import Window
from ..validation import field_names
from .action import Placement, Retry

MASK = "***"

#: A value with its name, or a parameter that has no name and so may be a token itself.
_PARAMETER = re.compile(r"(?:(?P<name>[^&=]*)=)?(?P<value>[^&]*)")
#: The user as well as the password, since many APIs take their key as the user.
_LOGIN = re.compile(r"(?s)^([^/]*//)[^/?#]+(@)")
_PATH = re.compile(r"^[^/]*//[^/?#]*/(?P<path>[^?#]*)")

#: The fields of a command that hold no secret. One that holds an object maps to its safe fields.
_SHOWN: dict[str, Any] = {
    **dict.fromkeys(("type", "id", "tag", "tags", "sent_at", "reply_to", "notify", "by")),
    **dict.fromkeys(("if_version", "if_exists", "paused", "from", "to")),
    "schedule": dict.fromkeys(field_names(ScheduleFields))
    | {"business_days": dict.fromkeys(field_names(BusinessDays))}
    | {"window": dict.fromkeys(field_names(Window))},
    "action": {
        **dict.fromkeys(("type", "topic", "name", "method", "meta_path", "timeout", "overlap")),
        "retry": dict.fromkeys(field_names(Retry)),
        "node": dict.fromkeys(field_names(Placement)),
        "limit": dict.fromkeys(("rate", "concurrency")),
    },
}


def mask_url(url: str) -> str:
    """Mask the user, the password and the values in the query."""
    start, query, end = _around_query(_LOGIN.sub(rf"\1{MASK}\2", url))
    return start + _PARAMETER.sub(lambda m: _with_value(m, MASK), query) + end


def mask_path(action: dict[str, Any]) -> dict[str, Any]:
    """A shown action for those who may only read. In many webhooks the path is the secret."""
    url = action.get("url")
    return (
        action | {"url": _with_path(url, MASK)} if isinstance(url, str) and _path(url) else action
    )


def has_masked_path(url: str) -> bool:
    return _path(url) == MASK


def secrets_in_url(url: str) -> list[str]:
    """What `mask_url` hides, as it was written."""
    query = _around_query(url)[1]
    values = [*_login(url), *(found["value"] for found in _PARAMETER.finditer(query))]
    return [value for value in values if value]


def unmask_url(url: str, stored: str) -> str:
    """Put back the stored values. Parameters that share a name are matched in order."""
    values: dict[str | None, list[str]] = defaultdict(list)
    for found in _PARAMETER.finditer(_around_query(stored)[1]):
        if found["value"]:
            values[found["name"]].append(found["value"])

    def unmask(found: re.Match[str]) -> str:
        if not found["value"]:
            return found[0]
        old = values[found["name"]].pop(0) if values[found["name"]] else None
        return _with_value(found, kept("url", old)) if found["value"] == MASK else found[0]

    if has_masked_path(url):
        url = _with_path(url, kept("url", _path(stored) or None))
    if MASK in (login := _login(url)):
        old = _login(stored)
        if login == [MASK]:
            login = [kept("url", ":".join(old) or None)]
        else:
            known = dict(enumerate(old))
            login = [kept("url", known.get(n)) if v == MASK else v for n, v in enumerate(login)]
        url = _LOGIN.sub(lambda m: m[1] + ":".join(login) + m[2], url)
    start, query, end = _around_query(url)
    return start + _PARAMETER.sub(unmask, query) + end


def kept(field: str, secret: str | None) -> str:
    """The stored secret that a mask stands for."""
    if secret is None:
        raise Invalid(field, f"{MASK} stands for a stored secret, but this timer has none here")
    return secret


def refuse_partly_masked(secrets: Iterable[tuple[str, str]]) -> None:
    """Takes fields and their values. `Bearer ***` would replace the secret that it is to keep."""
    for field, value in secrets:
        if MASK in value and value != MASK:
            raise Invalid(field, f"give the whole secret, or {MASK} alone to keep the stored one")


def mask_command(text: str) -> str:
    """A rejected command with only the values that are known to be safe.

    Of text that is not valid JSON, it gives the part before the fault.
    """
    try:
        try:
            command = json.loads(text)
        except json.JSONDecodeError as error:
            command = from_json(text[: error.pos], allow_partial=True)
        return json.dumps(_mask_unless_shown(command, _SHOWN))
    except (ValueError, RecursionError):
        return json.dumps(MASK)


def _mask_unless_shown(value: object, shown: Mapping[str, Any]) -> object:
    if isinstance(value, list):
        return [_mask_unless_shown(each, shown) for each in value]
    if isinstance(value, dict):
        return {
            name: _mask_unless_shown(each, shown[name] or {}) if name in shown else MASK
            for name, each in value.items()
        }
    # Text in place of an object may be that object encoded twice, with its secrets.
    return MASK if shown and isinstance(value, str) else value


def _login(url: str) -> list[str]:
    """The user and the password, as far as it has them."""
    found = _LOGIN.match(url)
    return url[found.end(1) : found.start(2)].split(":", 1) if found else []


def _path(url: str) -> str:
    """Without its first slash."""
    found = _PATH.match(url)
    return found["path"] if found else ""


def _with_path(url: str, path: str) -> str:
    return _PATH.sub(lambda found: url[: found.start("path")] + path, url)


def _around_query(url: str) -> tuple[str, str, str]:
    rest, hash_mark, fragment = url.partition("#")
    start, question_mark, query = rest.partition("?")
    return start + question_mark, query, hash_mark + fragment


def _with_value(parameter: re.Match[str], value: str) -> str:
    """An empty value stays empty."""
    name = parameter[0].removesuffix(parameter["value"])
    return name + value if parameter["value"] else name
