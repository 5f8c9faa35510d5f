"""Reports how requests came out: in the metrics, in the log, and to senders on the bus."""

from collections import Counter, defaultdict
from collections.abc import Callable

import msgspec
import structlog

from ...bus.publisher import Publisher, Refusal
from ...errors import Unavailable
from ...model.commands.fields import COMMANDS
from ...model.commands.request import Request
from ...model.masks import mask_command
from ...model.traces import logged_trace
from ...store.outbox import Outgoing
from .. import spans
from ..committer import Committer, TimerTransaction
from ..metrics import Metrics
from .reply_topics import ReplyTopics

log = structlog.get_logger()

#: About the most that is encoded and published at once.
SEND_BYTES = 4 * 1024 * 1024

#: A topic, and what writes the body within a limit.
_Reply = tuple[str, Callable[[Request, int], bytes], Request]


class Replies:
    def __init__(
        self,
        publisher: Publisher,
        committer: Committer,
        metrics: Metrics,
        reply_topics: ReplyTopics,
        rejected_topic: str,
    ) -> None:
        self._publisher = publisher
        self._store = committer.store
        self._committer = committer
        self._metrics = metrics
        self._reply_topics = reply_topics
        self._rejected_topic = rejected_topic

    async def send(self, requests: list[Request]) -> None:
        """Raises Unavailable if neither nsqd nor the outbox takes a reply."""
        self._count(requests)
        if spans.tracer:
            spans.tracer.commands([r for r in requests if r.command.traceparent or r.sender.trace])
        replies: list[_Reply] = []
        for request in [r for r in requests if r.command.reply_to or r.error]:
            if not (request.direct or request.parked):
                if request.command.reply_to:
                    replies.append((request.command.reply_to, _reply, request))
                if request.error:
                    replies.append((self._rejected_topic, _rejection, request))
        while replies:
            replies = await self._send_some(replies)

    async def _send_some(self, replies: list[_Reply]) -> list[_Reply]:
        """Returns the rest."""
        limit, size, rest = self._publisher.max_msg_size, 0, iter(replies)
        bodies: dict[str, list[bytes]] = defaultdict(list)
        sent: dict[str, list[_Reply]] = defaultdict(list)
        for reply in rest:
            topic, write, request = reply
            try:
                body = write(request, limit)
            except Exception:  # The command is committed, so it must not be delivered again.
                log.exception("unexpected error", job="a reply", id=request.id)
                continue
            bodies[topic].append(body)
            sent[topic].append(reply)
            if (size := size + len(body)) > SEND_BYTES:
                break
        self._reply_topics.note(bodies)
        try:
            refusals = await self._publisher.publish(bodies)
        except Unavailable as error:
            refusals = [
                Refusal(t, i, str(error), True) for t in bodies for i in range(len(bodies[t]))
            ]
        again, later = [], []
        for refusal in refusals:
            topic, write, request = reply = sent[refusal.topic][refusal.index]
            if refusal.temporary:
                body = write(request, min(limit, self._store.max_value_bytes))
                about = request.id or request.command.id or ""
                # `received` is rounded up, and an erase in the same millisecond must reach this.
                later.append(Outgoing(topic, body, about, request.stamp.received - 1))
            elif self._publisher.max_msg_size < limit:  # nsqd takes less than we were told.
                again.append(reply)
            else:
                log.error("nsqd refused a reply", topic=topic, cause=refusal.reason)

        async def keep(tx: TimerTransaction) -> None:
            tx.publish(later)

        if later:
            await self._committer.commit(keep)
        return [*again, *rest]

    def _count(self, requests: list[Request]) -> None:
        outcomes = Counter([(r.command.type, "parked" if r.parked else r.status) for r in requests])
        for (kind, status), number in outcomes.items():
            self._metrics.commands[kind if kind in COMMANDS else "unknown", status] += number
            log.debug("commands handled", type=kind, status=status, count=number)
        if any(status == "rejected" for _, status in outcomes):
            for request, error in ((r, r.error) for r in requests if r.error):
                about = {"id": request.command.id, **logged_trace(request.trace())}
                log.warning("command rejected", **about, field=error.field, cause=error.message)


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
