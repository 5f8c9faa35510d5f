"""Steady starts, modifies and cancels over the bus, and the record of what comes back."""

import heapq
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import cycle

import msgspec

from tests.support.nsq import NsqError, Publisher, Tap
from tests.support.service import now_ms
from tests.support.waiting import until

from .checker import IN_TIME_MS, unanswered
from .record import Command, Fire, Record, Timer
from .sender import DATABASE_ERRORS, TableSender

TICK = 0.02
#: In ms: see `is_on_time`.
CALM_FOR, PAUSE, LATE = 500, 300, 1000
#: A past `start_at` only anchors the grid, so it must outlast (ms) a restart of nsqd.
START_AT_MARGIN = 2000
ACTION = {"type": "publish", "topic": "fired", "message": {}, "meta_path": "timer"}


class _Reply(msgspec.Struct):
    type: str
    id: str
    status: str


class _Facts(msgspec.Struct):
    id: str
    fire_id: str
    due_at: datetime


class _Fired(msgspec.Struct):
    timer: _Facts


class Traffic(ExitStack):
    """Starts `rate` timers a second, each due between one second and `reach` ms later.

    Each batch of commands goes to the next nsqd, so a cancel often takes another than its start.
    A command table takes every other batch.
    """

    def __init__(self, addresses, random, rate, reach, table_url=None):
        super().__init__()
        self.record = Record()
        self._random, self._rate, self._reach = random, rate, reach
        ways = [way for address in addresses for way in (address, table_url) if way]
        self._addresses, self._avoided, self._table_url = cycle(ways), None, table_url
        self._sending = threading.Lock()
        self._fired, self._replies = (
            [self.enter_context(Tap(address, topic, buffered=True)) for address in addresses]
            for topic in ("fired", "replies")
        )
        self._publishers = {}
        self._follow_ups = []
        self._late_at = self._fired_at = 0
        self._starting, self._open = True, True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self.callback(self._stop)

    def _stop(self):
        self._open = False
        self._thread.join()
        for publisher in self._publishers.values():
            publisher.close()

    @contextmanager
    def avoiding(self, address):
        """Send nothing to this nsqd, and begin once all that was sent before is answered."""
        with self._sending:
            self._avoided = address
            timers = self.record.timers[:]
        waiting = [command for timer in timers for command in unanswered(timer)]
        with suppress(TimeoutError):  # The checker counts what is missing.
            until(lambda: all(command.answered for command in waiting), 30)
        yield
        self._avoided = None

    def stop_starting(self):
        self._starting = False

    def has_more_to_send(self):
        assert self._thread.is_alive(), "the traffic has stopped"
        return self._starting or bool(self._follow_ups)

    def is_on_time(self):
        """Whether timers have been firing for a while, without a pause or a long delay."""
        return self._late_at + CALM_FOR < now_ms() < self._fired_at + PAUSE

    def _run(self):
        began = time.monotonic()
        while self._open:
            commands = []
            if self._starting:
                owed = int((time.monotonic() - began) * self._rate) - len(self.record.timers)
                commands += [self._start() for _ in range(owed)]
            while self._follow_ups and self._follow_ups[0][0] <= now_ms():
                commands.append(self._follow_up(heapq.heappop(self._follow_ups)[1]))
            with self._sending:
                self._send(commands)
            self._collect()
            time.sleep(TICK)

    def _start(self):
        random, number, now = self._random, len(self.record.timers), now_ms()
        due = now + random.randint(1000, self._reach)
        times, schedule, fate, moment = (due,), {"at": due}, random.random(), random.random()
        if fate < 0.02:
            due += START_AT_MARGIN
            times = (due, due + 300, due + 600)
            schedule = {"every": 300, "start_at": due, "end_at": times[-1], "misfire": "all"}
        elif fate < 0.32:
            # Anywhere from right behind its start to the last moment in time, and often near that.
            at = due - IN_TIME_MS - int(TICK * 1000 + moment**2 * (due - now - IN_TIME_MS))
            heapq.heappush(self._follow_ups, (at, number))
        timer = Timer(times, Command())
        self.record.timers.append(timer)
        return timer.start, {"type": "start", "id": number, "schedule": schedule, "action": ACTION}

    def _follow_up(self, number):
        timer, command = self.record.timers[number], Command()
        if number % 3 == 1:
            timer.pause = command
            return command, {"type": "pause", "id": number}
        if number % 3 == 2:
            timer.cancel = command
            return command, {"type": "cancel", "id": number}
        timer.modify, timer.moved_to = command, timer.times[0] + 1000
        return command, {"type": "modify", "id": number, "schedule": {"at": timer.moved_to}}

    def _send(self, commands):
        bodies = [msgspec.json.encode(body | {"reply_to": "replies"}) for _, body in commands]
        while bodies and self._open:
            if (address := next(self._addresses)) == self._avoided:
                continue
            with suppress(OSError, NsqError, *DATABASE_ERRORS):
                if address not in self._publishers:
                    connect = TableSender if address == self._table_url else Publisher
                    self._publishers[address] = connect(address)
                self._publishers[address].mpub("scheduler", bodies)
                accepted = now_ms()
                for command, _ in commands:
                    command.accepted = accepted
                return
            if broken := self._publishers.pop(address, None):
                broken.close()
            time.sleep(TICK / 4)

    def _collect(self):
        timers = self.record.timers
        for published, reply in _take(self._replies, _Reply):
            command = getattr(timers[int(reply.id)], reply.type)
            if reply.status != "rejected":
                command.answered = min(command.answered or published, published)
        for published, fired in _take(self._fired, _Fired):
            facts = fired.timer
            due = round(facts.due_at.timestamp() * 1000)
            timers[int(facts.id)].fires.append(Fire(due, published, facts.fire_id))
            now = now_ms()
            if published - due > LATE or now - self._fired_at > PAUSE:
                self._late_at = now
            self._fired_at = now


def _take(taps, shape):
    """Empty the taps, which would otherwise hold millions of bodies."""
    messages = []
    for tap in taps:
        messages += (taken := tap.messages[:])
        del tap.messages[: len(taken)]
    return [
        (message.timestamp_ns // 1_000_000, msgspec.json.decode(message.body, type=shape))
        for message in messages
    ]
