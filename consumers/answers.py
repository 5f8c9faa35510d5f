"""Publishes the replies to commands from the bus, and the notices of those that were rejected."""

from collections import defaultdict
from collections.abc import Callable

import msgspec
import structlog

from ..bus.publisher import Publisher
from ..model.masks import mask_command
from ..model.request import Request

log = structlog.get_logger()

_Answer = tuple[Callable[[Request, int], bytes], Request]


async def answer(publisher: Publisher, requests: list[Request], rejected_topic: str) -> None:
    """Raises Unavailable."""
    answers: dict[str, list[_Answer]] = defaultdict(list)
    for request in requests:
        if request.command.reply_to:
            answers[request.command.reply_to].append((_reply, request))
        if request.error:
            answers[rejected_topic].append((_rejection, request))
    while answers:
        limit = publisher.max_msg_size
        bodies = {t: [write(r, limit) for write, r in some] for t, some in answers.items()}
        sent, answers = answers, defaultdict(list)
        for refusal in await publisher.publish(bodies):
            if publisher.max_msg_size < limit:  # nsqd takes less than we were told: cut again.
                answers[refusal.topic].append(sent[refusal.topic][refusal.index])
            else:
                log.error("nsqd refused a reply", topic=refusal.topic, cause=refusal.reason)


def _reply(request: Request, limit: int) -> bytes:
    reply = request.reply()
    body = msgspec.json.encode(reply)
    if len(body) > limit:
        del reply["timer"]
        body = msgspec.json.encode(reply)
    return body


def _rejection(request: Request, limit: int) -> bytes:
    error, text = request.reply()["error"], mask_command(request.text.decode(errors="replace"))
    while True:
        body = msgspec.json.encode({"error": error, "command": text})
        if len(body) <= limit or not text:
            return body
        # Escaping lengthens the text unevenly, so one cut may not be enough.
        text = text[: min(len(text) * limit // len(body), len(text) - 16)] if len(text) > 16 else ""
