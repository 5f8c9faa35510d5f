"""Reads one nsqd's clock from the Date header of its HTTP answers."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from math import inf

from ...bus.http_api import HttpApi
from ...errors import Unavailable
from ..clock import Clock, Offset
from .vote import UNKNOWN

READ_EVERY_SECONDS = 10
#: The header has whole seconds, so it is read this often until one has been seen to change.
NARROW_EVERY_SECONDS = 0.02
_SECOND_NS = 1_000_000_000


class NsqdClock:
    def __init__(self, url: str, http: HttpApi, clock: Clock, on_read: Callable[[], None]) -> None:
        self.url = url
        self.offset = UNKNOWN
        #: Whether it is being read again and again, to find when its second changes.
        self.is_narrowing = False
        #: When a request was last answered, or failed, on the monotonic clock.
        self.tried_at = -inf
        self._http, self._clock, self._on_read = http, clock, on_read
        self._wanted, self._tried = asyncio.Event(), asyncio.Event()
        self.task = asyncio.create_task(self._run())

    async def read_now(self) -> None:
        self._wanted.set()
        await self.next_reading()

    async def next_reading(self) -> None:
        """Returns once a request has been answered, or has failed."""
        await self._tried.wait()

    async def _run(self) -> None:
        first_date = None
        while True:
            self._wanted.clear()
            try:
                date, reading = await self._read()
            except (Unavailable, ValueError):  # The horizon reports an nsqd that is away.
                self.is_narrowing = False
            else:
                narrowed = self.offset.narrowed_by(reading)
                if self.offset is UNKNOWN or narrowed is reading:
                    first_date = date
                self.offset, self.is_narrowing = narrowed, date == first_date
                self._on_read()
            self.tried_at = time.monotonic()
            self._tried.set()
            self._tried.clear()
            pause = NARROW_EVERY_SECONDS if self.is_narrowing else READ_EVERY_SECONDS
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), pause)

    async def _read(self) -> tuple[str, Offset]:
        # In tests nsqd's clock is moved on with ours, perhaps while it is being asked.
        asked_ns = time.monotonic_ns() + self._clock.shift_ns
        date = (await self._http.get(self.url, "/ping")).headers.get("Date", "")
        answered_ns = time.monotonic_ns() + self._clock.shift_ns
        shown_ns = int(parsedate_to_datetime(date).timestamp()) * _SECOND_NS
        return date, Offset(shown_ns - answered_ns, shown_ns + _SECOND_NS - asked_ns)
