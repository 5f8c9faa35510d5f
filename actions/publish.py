"""Publishes the payload on an NSQ topic, exactly as it was given."""

from typing import Any, Literal

from pydantic import StrictStr

from ..errors import Invalid
from ..model.action import Message, MetaPath
from ..model.fire import Fire, check_meta_path
from ..settings import Settings


class Publish(Message):
    """Publishes one of `message` (JSON), `text` or `base64` on `topic`."""

    type: Literal["publish"]
    message: Any = None
    text: StrictStr | None = None
    base64: StrictStr | None = None
    meta_path: MetaPath | None = None

    def check(self, payload: bytes, settings: Settings) -> None:
        field = self.payload_field
        if field is None:
            raise Invalid("message", "give one of message, text or base64")
        if not payload:
            raise Invalid(field, "nsqd takes no empty message")
        if len(payload) > settings.nsq_max_msg_size:
            limit = settings.nsq_max_msg_size
            raise Invalid(field, f"{len(payload)} bytes is over NSQ_MAX_MSG_SIZE ({limit})")
        if self.meta_path:
            check_meta_path(self.meta_path, field, payload)

    def body(self, fire: Fire) -> bytes:
        return fire.body(self.meta_path)
