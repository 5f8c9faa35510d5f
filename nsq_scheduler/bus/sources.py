"""The servers that the monitor asks. Times are seconds on the monotonic clock."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from math import inf

from ..errors import Unavailable
from ..settings import host_and_port
from .cluster import POLL_EVERY_SECONDS, Cluster, lookupd_url, parse_producers
from .config import Address
from .http_api import TIMEOUT_SECONDS, Closed, HttpApi
from .links import RETRY_EVERY_SECONDS
from .presence import Patience, Presence
from .proof import Proof
from .reading import Reading
from .statistics import NotListed, Statistics

#: Between requests: an eighth of the wait so far, within these bounds.
LEAST_PAUSE_SECONDS, MOST_PAUSE_SECONDS = 0.001, 0.05
#: Delivered commands count as waiting once they have been unfinished for this long.
BEHIND_AFTER_SECONDS = 0.5
#: A stopped nsqd's host may go too. Timers wait no longer than this for its refusal.
REFUSAL_TIMEOUT_SECONDS = 0.25
#: One closed connection can be the network's doing. This many in a row mean that nsqd has stopped.
CLOSES_TO_STOP = 2


class Source(ABC):
    """A server that is asked again and again until it has vouched for the wanted time."""

    def __init__(self, on_asked: Callable[[], None]) -> None:
        self.vouched_for = -inf
        #: Whether timers wait for it.
        self.is_awaited = True
        self._on_asked = on_asked
        self._wanted = self._wanted_since = -inf
        self._is_wanted = asyncio.Event()
        self.task = asyncio.create_task(self._run())

    @property
    def lag(self) -> float:
        """For how many seconds it has been behind what is wanted."""
        if self.vouched_for >= self._wanted:
            return 0
        return time.monotonic() - max(self.vouched_for, self._wanted_since)

    def want(self, moment: float) -> None:
        if moment > self._wanted:
            if self.vouched_for >= self._wanted:
                self._wanted_since = time.monotonic()
            self._wanted = moment
            if self.vouched_for < moment:
                self._is_wanted.set()

    @property
    @abstractmethod
    def obstacle(self) -> str:
        """What keeps `vouched_for` where it is."""

    @abstractmethod
    async def ask(self, asked_at: float) -> bool:
        """Make one request. Returns whether the answer was of use."""

    async def _run(self) -> None:
        while True:
            while self.vouched_for >= self._wanted:
                self._is_wanted.clear()
                await self._is_wanted.wait()
            has_answered = await self.ask(time.monotonic())
            self._on_asked()
            most = MOST_PAUSE_SECONDS if has_answered else RETRY_EVERY_SECONDS
            await asyncio.sleep(min(max(self.lag / 8, LEAST_PAUSE_SECONDS), most))


class CommandSource(Source):
    """One that holds commands. While it is away, its presence says how long timers wait."""

    def __init__(self, name: str, patience: Patience, on_asked: Callable[[], None]) -> None:
        super().__init__(on_asked)
        self.presence = Presence(name, patience, time.monotonic())

    @abstractmethod
    def review(self, now: float) -> None:
        """Bring `presence` and `is_awaited` up to date."""

    @abstractmethod
    def is_wrong(self, long_ago: float) -> bool:
        """Whether it makes the node not ready. A fault that may pass counts if it began by then."""


class Nsqd(CommandSource):
    """Vouches that the messages which it accepted before some time are finished."""

    def __init__(
        self,
        address: Address,
        url: str,
        statistics: Statistics,
        patience: Patience,
        on_asked: Callable[[], None],
    ) -> None:
        super().__init__(host_and_port(address), patience, on_asked)
        self.address, self.url = address, url
        self.proof = Proof()
        self.is_subscribed = False
        self._statistics = statistics
        #: Why the last request failed, and how many in a row have found the port closed.
        self._error: Unavailable | None = None
        self._closes = 0
        self._start_time: int | None = None
        self._caught_up_at = -inf
        self._is_thought_stopped = self._is_listed = False
        #: nsqlookupd stopped listing it while it ran, as happens when nsqlookupd restarts.
        self._is_forgotten = False

    @property
    def obstacle(self) -> str:
        return f"nsqd {self.presence.name}: {self._error or self.proof.obstacle}"

    @property
    def was_seen(self) -> bool:
        return self.is_subscribed or self._start_time is not None

    def is_wrong(self, long_ago: float) -> bool:
        is_paused = self.presence.state == "present" and self.proof.pause is not None
        return self.is_subscribed and (is_paused or self.presence.is_away(long_ago))

    def note_listing(self, is_listed: bool) -> None:
        """Whether the settings or the latest answers of nsqlookupd name it."""
        self._is_forgotten = not is_listed and (self._is_forgotten or self.is_subscribed)
        self._is_listed = is_listed

    def has_left(self, now: float) -> bool:
        if self._is_listed or self.is_subscribed:
            return False
        if self.presence.state in ("stopped", "passed_over"):
            return True
        # The last nsqd to stop looks like our own outage, unless nsqlookupd also saw it go.
        was_just_caught_up = now - self._caught_up_at < 2 * POLL_EVERY_SECONDS
        return self._has_stopped and was_just_caught_up and not self._is_forgotten

    def note_subscription(self, is_up: bool, is_throttled: bool) -> None:
        if self.is_subscribed and not is_up and is_throttled:
            self._doubt()
        if is_up != self.is_subscribed:
            self.is_subscribed = is_up
            self.want(time.monotonic())

    def review(self, now: float) -> None:
        is_running = self.is_subscribed or isinstance(self._error, NotListed)
        self.presence.review(now, is_running, self._has_stopped)
        state = self.presence.state
        self._is_thought_stopped |= state == "stopped"
        self.is_awaited = self._has_stopped if state == "stopped" else state != "passed_over"

    async def ask(self, asked_at: float) -> bool:
        was_closed = self.presence.state == "stopped" and self._closes
        timeout = REFUSAL_TIMEOUT_SECONDS if was_closed else TIMEOUT_SECONDS
        try:
            reading = await self._statistics.read(self.address, self.url, timeout)
        except Unavailable as error:
            self._note_failure(asked_at, error)
            return False
        now = time.monotonic()
        if self._is_thought_stopped and reading.start_time == self._start_time:
            self.presence.report_pass("it refused our connections, but had not stopped", now)
        self._error, self._closes, self._is_thought_stopped = None, 0, False
        self._start_time = reading.start_time
        self.proof.note(asked_at, reading)
        self.vouched_for = max(self.vouched_for, self.proof.finished_before)
        is_caught_up = self._is_caught_up(reading)
        self._caught_up_at = now if is_caught_up else -inf
        if not is_caught_up:
            self.want(asked_at)  # So that we also see when it has caught up.
        self.presence.seen(now, is_caught_up)
        self.is_awaited = True
        return True

    def _note_failure(self, asked_at: float, error: Unavailable) -> None:
        presence = self.presence
        self._error = error
        self._closes = self._closes + 1 if isinstance(error, Closed) else 0
        # If the request took longer than its timeout, it was this process that stood still.
        presence.missed(max(asked_at, time.monotonic() - TIMEOUT_SECONDS), str(error))
        # An nsqd that is exiting answers so for a moment. Any longer, and it is taking commands.
        if isinstance(error, NotListed) and asked_at - presence.since > BEHIND_AFTER_SECONDS:
            self._doubt()
        self.review(time.monotonic())
        # One that is not listening accepts no command. By asking, we see at once when it is back.
        if presence.state == "stopped" and self._has_stopped:
            self.vouched_for = asked_at

    def _doubt(self) -> None:
        self._caught_up_at = -inf
        self.presence.doubt()

    @property
    def _has_stopped(self) -> bool:
        return self._closes >= CLOSES_TO_STOP and not self.is_subscribed

    def _is_caught_up(self, reading: Reading) -> bool:
        topic, channel = reading.topic, reading.channel
        is_stuck = channel.in_flight_count and self.lag > BEHIND_AFTER_SECONDS
        return not (is_stuck or topic.depth or channel.depth or topic.paused or channel.paused)


class Lookupd(Source):
    """Vouches that every nsqd which had the topic before some time is known.

    While it is away, its last answer stands and no timer waits for it.
    """

    def __init__(
        self, name: str, cluster: Cluster, http: HttpApi, topic: str, on_asked: Callable[[], None]
    ) -> None:
        super().__init__(on_asked)
        self._name, self._cluster, self._http = name, cluster, http
        self._path = f"/lookup?topic={topic}"

    @property
    def obstacle(self) -> str:
        return f"nsqlookupd {self._name} is slow to answer"

    async def ask(self, asked_at: float) -> bool:
        try:
            answer = await self._http.get(lookupd_url(self._name), self._path)
            listed = {} if answer.status == 404 else parse_producers(answer.body)
        except (Unavailable, ValueError):
            self.is_awaited = False
            return False
        if not listed.keys() <= self._cluster.http_urls.keys():
            await self._cluster.refresh(self._name)
        self.vouched_for, self.is_awaited = asked_at, True
        return True
