"""Publishes the outbox: events, the fires of watched rows, and what nsqd could not take."""

import asyncio
import uuid
from collections import defaultdict

import msgspec
import structlog

from ...bus.publisher import Publisher
from ...errors import Invalid
from ...model.catalog import Catalog
from ...model.ordering.instruction import Author, Instruction
from ...model.ordering.stamp import NS_PER_MS, Stamp
from ...model.timers import merge, progress
from ...schedules import Schedule
from ...settings import Settings
from ...store.outbox import Outgoing
from ..clock import Clock
from ..committer import Committer, TimerTransaction
from ..containment import contain
from ..firing.full import refused_run
from ..loop import AT_ONCE, Loop
from ..send_once import SendOnce

log = structlog.get_logger()

#: Between tries at a message that nsqd cannot take just now, and at a row that hits a bug.
RETRY_EVERY_MS = 1000
BAD_ROW_EVERY_MS = 60_000


class Relay(Loop):
    def __init__(
        self,
        settings: Settings,
        clock: Clock,
        committer: Committer,
        catalog: Catalog,
        publisher: Publisher,
    ) -> None:
        super().__init__(committer.wakeups.outbox_filled)
        self._settings = settings
        self._clock = clock
        self._store = committer.store
        self._committer = committer
        self._catalog = catalog
        self._publisher = publisher
        self._sender = SendOnce(publisher)
        #: Or `flush` would skip the rows that the loop has locked, and end before they are sent.
        self._stepping = asyncio.Lock()

    async def step(self, wanted_at: int) -> int | None:
        async with self._stepping:
            return await self._relay_due()

    async def _relay_due(self) -> int | None:
        if not self._publisher.ready:
            return None  # The next sweep tries again.
        now = self._clock.now()
        serials = await self._store.transact(lambda session: session.outbox.due(now))

        async def attempt(some: list[int]) -> None:
            await self._committer.commit(lambda tx: self._relay(tx, some))

        async def postpone(serial: int, fault: Invalid) -> None:
            log.error("outbox row cannot be published", serial=serial, cause=str(fault))
            await self._store.transact(lambda s: s.outbox.postpone(serial, now + BAD_ROW_EVERY_MS))

        await contain(serials, attempt, postpone)
        if not serials:
            self._sender.forget()
        return AT_ONCE if serials else None

    async def flush(self) -> None:
        while await self.step(AT_ONCE):
            pass

    async def _relay(self, tx: TimerTransaction, serials: list[int]) -> None:
        bodies: dict[str, list[bytes]] = defaultdict(list)
        origins: dict[str, list[tuple[int, int, Outgoing]]] = defaultdict(list)
        for serial, messages in (await tx.session.outbox.take(serials)).items():
            for place, each in enumerate(messages):
                bodies[each.topic].append(each.body)
                origins[each.topic].append((serial, place, each))
        # A message is known by its body too, since SQLite may reuse a deleted row's serial.
        refusals = await self._sender.publish(
            tx, bodies, lambda topic, index: (origins[topic][index][:2], hash(bodies[topic][index]))
        )
        later = [origins[r.topic][r.index][2] for r in refusals if r.temporary]
        await tx.session.outbox.add(later, self._clock.now() + RETRY_EVERY_MS)
        for refusal in refusals:
            if not refusal.temporary:
                topic = refusal.topic
                await self._fail(tx, topic, bodies[topic][refusal.index], refusal.reason)

    async def _fail(self, tx: TimerTransaction, topic: str, body: bytes, reason: str) -> None:
        """Keep the message as a one-shot whose run has failed, so that it is seen and retried."""
        name, now = f"refused:{topic}:{uuid.uuid4().hex}", self._clock.now()
        row = (await tx.session.timers.lock([name]))[name]
        # Only a timer's own message can be anything but JSON.
        field = "message" if _is_json(body) else "base64"
        action = self._catalog.read(
            msgspec.json.encode({"type": "publish", "topic": topic, field: ""})
        )
        stamp = Stamp(now, now * NS_PER_MS, b"", 0)
        merge.apply(
            row.timer,
            Instruction(stamp, "start", action.spec, body, Schedule(at=now), author=Author()),
        )
        [fire] = progress.take_due(row.timer, now, now, 1)
        progress.finish_if_idle(row.timer, now)
        run = refused_run(row.timer, fire, action, reason, self._settings.node)
        # It has no events, and a refused notice gets no further notice: nsqd could refuse those.
        await tx.session.timers.save([row])
        await tx.add_runs([run])
        if topic != self._settings.failed_topic:
            tx.announce_failed(run)


def _is_json(body: bytes) -> bool:
    try:
        return bool(msgspec.json.decode(body.decode(), type=msgspec.Raw))
    except (ValueError, RecursionError):
        return False
