"""A fire, as a test or a developer wants to see it."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from ..model.action import Action, Message, Work
from ..model.fire import Fire
from ..schedules import format_time


@dataclass(frozen=True)
class Fired:
    id: str
    due_at: datetime
    #: The action's type, and its topic, host or name.
    type: str
    target: str
    body: bytes

    @classmethod
    def of(cls, action: Action, fire: Fire) -> Self:
        target, body = action.target if isinstance(action, Work) else "", fire.payload
        if isinstance(action, Message):
            target, body = action.topic, action.body(fire)
        return cls(fire.timer_id, as_datetime(fire.due_at), action.type, target, body)

    @property
    def message(self) -> Any:
        return json.loads(self.body)


def as_datetime(milliseconds: int) -> datetime:
    return datetime.fromisoformat(format_time(milliseconds))
