"""Publishes again the fires of a span of time, for when an nsqd has lost them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from typing import Annotated, Self

import msgspec
import structlog
from pydantic import Field, model_validator

from ...errors import Invalid, Unavailable
from ...queries.replay import Replay, Wanted
from ...schedules import Time
from ...schedules.times import EndTime
from ...validation import Input, Topic
from ..calls import JSON, Call, Content, Route
from .runs import DryRun, Name
from .shapes import Output

log = structlog.get_logger()

#: A long replay sends a space this often, so that no client or proxy gives up on the answer.
KEEP_ALIVE_SECONDS = 1


class FiresToReplay(Input):
    """The span is of the times at which timers fired."""

    since: Time
    until: EndTime
    topic: Topic | None = None
    tag: Name | None = None
    prefix: Annotated[Name | None, Field(description="How the timer's id begins.")] = None

    @model_validator(mode="after")
    def _is_a_span(self) -> Self:
        if self.until < self.since:
            raise Invalid("until", "is before since")
        return self


class Replayed(Output):
    count: int
    skipped: Annotated[int, Field(description="Fires whose message is no longer known.")]


async def replay(call: Call) -> Content:
    asked = call.read_body(FiresToReplay, "give since and until as the body")
    wanted = Wanted(
        asked.since, asked.until, asked.topic or "", asked.tag or "", asked.prefix or ""
    )
    return Content(JSON, _publish(call, wanted))


async def _publish(call: Call, wanted: Wanted) -> AsyncGenerator[bytes, None]:
    """It stops if the caller hangs up."""
    engine, dry_run = call.engine, call.query.dry_run
    count, skipped, spoke_at = 0, 0, time.monotonic()
    try:
        async for batch in Replay(
            engine.store, engine.catalog, wanted, engine.clock.now()
        ).batches():
            bodies = defaultdict(list)
            for topic, body in filter(None, batch):
                bodies[topic].append(body)
            if bodies and not dry_run:
                for refusal in await engine.publisher.publish(bodies):
                    raise Unavailable(f"the replay stopped after {count:,}: {refusal.reason}")
            skipped += batch.count(None)
            count += len(batch) - batch.count(None)
            await asyncio.sleep(0)
            if time.monotonic() - spoke_at >= KEEP_ALIVE_SECONDS:
                spoke_at = time.monotonic()
                yield b" "
    finally:
        if not dry_run:
            log.info("fires replayed", count=count, skipped=skipped, token=call.caller.name)
    yield msgspec.json.encode({"count": count, "skipped": skipped})


ROUTES = (
    Route("POST", "/api/replay", replay, "Publish fires again", Replayed, FiresToReplay, DryRun),
)
