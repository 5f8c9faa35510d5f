"""Finds actions and consumers, ours and users' alike, through entry points."""

from importlib.metadata import entry_points
from typing import Any

from .errors import Misconfigured


def load_plugins(kind: str) -> dict[str, Any]:
    """What the group `nsq_scheduler.<kind>` names, by name."""
    plugins = {}
    for entry in entry_points(group=f"nsq_scheduler.{kind}"):
        try:
            plugins[entry.name] = entry.load()
        except Exception as error:
            raise Misconfigured(f"cannot load {entry.value}: {error!r}") from error
    return plugins
