"""Commands in any order, with repeats, against a plain model that gets them in order."""

import random
from copy import deepcopy
from itertools import count

import pytest

from nsq_scheduler.model.ordering import journal
from nsq_scheduler.model.timers import merge, tag_commands
from nsq_scheduler.model.timers.timer import Timer

from .helpers import T0, due_seconds, fire, instruction, stored, trigger

#: Seconds between commands. No scheduled time falls on the instant of another command.
GAP = 10.01
SCHEDULES = [
    {"every": "3s", "misfire": "all"},
    {"every": "3s", "misfire": "all"},
    {"every": "3s", "max_runs": 500, "misfire": "all"},
    {"every": "17s", "misfire": "all"},
    {"after": "4s"},
    {"after": "1h"},
    {"after": "1h", "misfire": "all"},
    {"after": "22s", "max_wait": "33s"},
]
BY_ID = ["start", "start", "schedule", "action", "note", "cancel"]
ALL = [*BY_ID, "start", "keep", "keep", "tags", "pause", "resume", "resume", "trigger"]
ALL += ["cancel tag", "pause tag", "resume tag"]


def random_command(rng, kinds, place):
    kind, _, by_tag = rng.choice(kinds).partition(" ")
    schedule, tags = rng.choice(SCHEDULES), rng.choice([(), ("t",), ("t", "u")])
    whole = {"schedule": schedule, "message": place, "tags": tags}
    fields = {
        "start": whole | {"kind": "start", "paused": rng.choice([None, None, None, True])},
        "keep": whole | {"kind": "keep"},
        "schedule": {"schedule": schedule},
        "action": {"message": place},
        "note": {"note": str(place)},
        "tags": {"tags": tags},
        "pause": {"paused": True},
        "resume": {"paused": False},
    }.get(kind, {"kind": kind})
    if by_tag:
        fields["tag"] = rng.choice("tu")
    return {"second": round(place * GAP, 2), "kind": "modify"} | fields


class Model:
    """The manual's rules for commands that come in order. It shares nothing with the merge."""

    def __init__(self):
        self.timer = None
        self.next = None
        #: Times that have come and wait for the daemon.
        self.owed, self.triggers, self.fired = [], [], []
        self.runs = 0

    def apply(self, command):
        kind, now, timer = command["kind"], command["second"], self.timer
        self._reach(now)
        if kind == "start" or (kind == "keep" and not timer):
            self.timer = {"note": "", "paused": bool(timer and timer["paused"])} | _parts(command)
            if not timer:
                self.runs = 0
            self._plan(now, timer and timer["schedule"], counts_anew=True)
        elif not timer or kind == "keep" or command.get("tag", "") not in ("", *timer["tags"]):
            pass
        elif kind == "cancel":
            self.timer, self.owed, self.triggers = None, [], []
        elif kind == "trigger":
            self.triggers.append(now)
        else:
            old = timer["schedule"]
            timer |= _parts(command)
            if new := command.get("schedule"):
                self._plan(now, old, counts_anew=new == old or new.get("after") != old.get("after"))

    def fire(self, now):
        self._reach(now)
        self.fired += self.triggers
        self.triggers = []
        if self.timer and not self.timer["paused"]:
            self.fired += self.owed
            self.runs += len(self.owed)
            self.owed = []
            if self.next <= now:
                self.fired.append(self.next)
                self.timer = None

    def outcome(self):
        next_at = self.owed[0] if self.owed else self.next
        return sorted(self.fired), self.timer and (self.timer, next_at, self.runs)

    def _plan(self, now, old, counts_anew):
        new = self.timer["schedule"]
        if "every" in new:
            self.period = _seconds(new["every"])
            if not old or old.get("every") != new["every"]:
                self.next = round(now + self.period, 2)
        elif counts_anew:
            if not old or "every" in old:
                self.waiting_since = now
            latest = self.waiting_since + _seconds(new.get("max_wait", "9h"))
            self.next = round(min(now + _seconds(new["after"]), latest), 2)

    def _reach(self, now):
        while self.timer and "every" in self.timer["schedule"] and self.next <= now:
            if not self.timer["paused"]:
                self.owed.append(self.next)
            self.next = round(self.next + self.period, 2)


def _seconds(text):
    return int(text[:-1]) * {"s": 1, "h": 3600}[text[-1]]


def _parts(command):
    names = ("schedule", "message", "tags", "note", "paused")
    return {name: command[name] for name in names if command.get(name) is not None}


class Daemon:
    """The real merge, with the timer stored between any two steps."""

    def __init__(self):
        self.timer, self.orders, self.fires = Timer("a"), {}, []

    def apply(self, command):
        if command["kind"] == "trigger":
            trigger(self.timer, command["second"])
        elif "tag" in command:
            tag_commands.add(self.orders.setdefault(command["tag"], []), instruction(**command))
        else:
            merge.apply(self.timer, instruction(**command))
        tag_commands.obey(self.timer, self.orders)
        self.timer = stored(self.timer)

    def fire(self, now):
        self.fires += fire(self.timer, now)
        self.timer = stored(self.timer)

    def outcome(self):
        timer, fired = self.timer, sorted(due_seconds(self.fires))
        if not timer.live:
            return fired, None
        parts = {"schedule": timer.schedule.as_json(), "message": int(timer.payload)}
        parts |= {"tags": timer.tags, "note": timer.note, "paused": timer.paused}
        return fired, (parts, (timer.next_at - T0) / 1000, timer.progress.runs)


def without_next_if_paused(outcome):
    """A paused timer's next time is only settled by its resume."""
    fired, live = outcome
    return fired, live and (live[0], None if live[0]["paused"] else live[1], live[2])


def shuffled(rng, commands, earlier=()):
    arrivals = commands + rng.choices([*earlier, *commands], k=rng.randrange(4))
    rng.shuffle(arrivals)
    return arrivals


@pytest.mark.parametrize("seed", range(4))
def test_state_and_fires_are_those_of_stamp_order(seed):
    """As with the horizon, timers fire only once all earlier commands have been applied."""
    rng = random.Random(seed)
    for _ in range(600):
        model, daemon, sent, places = Model(), Daemon(), [], count()
        for _ in range(rng.randint(1, 4)):
            group = [random_command(rng, ALL, next(places)) for _ in range(rng.randint(1, 8))]
            arrivals = shuffled(rng, group, sent)
            sent += group
            for command in group:
                model.apply(command)
            for command in arrivals:
                daemon.apply(command)
            model.fire(group[-1]["second"] + 5.005)
            daemon.fire(group[-1]["second"] + 5.005)
            outcomes = [without_next_if_paused(each.outcome()) for each in (daemon, model)]
            assert outcomes[0] == outcomes[1], (sent, arrivals)


def test_a_command_older_than_the_journal_still_takes_its_place(monkeypatch):
    monkeypatch.setattr(journal, "MAX_RECENT", 2)
    rng = random.Random(0)
    for _ in range(1000):
        model, daemon = Model(), Daemon()
        history = [random_command(rng, BY_ID, place) for place in range(rng.randint(3, 12))]
        arrivals = shuffled(rng, history)
        for command in history:
            model.apply(command)
        for command in arrivals:
            daemon.apply(command)
        found, wanted = (each.outcome()[1] for each in (daemon, model))
        for live in filter(None, (found, wanted)):
            del live[0]["paused"]
        assert (found and found[0]) == (wanted and wanted[0]), arrivals


def test_commands_that_come_after_the_fire_repeat_no_fire_and_a_last_cancel_holds():
    rng = random.Random(0)
    for _ in range(1000):
        daemon, size = Daemon(), rng.randint(2, 20)
        history = [random_command(rng, ALL, place) for place in range(size)]
        now = size * GAP
        for command in shuffled(rng, history):
            daemon.apply(command)
            daemon.fire(now := now + rng.choice([0, 1, 7]))
        assert len({each.id for each in daemon.fires}) == len(daemon.fires)
        assert all(each.due_at <= each.fired_at for each in daemon.fires)

        daemon.apply({"second": now + 1, "kind": "cancel"})
        fires = deepcopy(daemon.fires)
        for command in shuffled(rng, history):
            daemon.apply(command)
            daemon.fire(now := now + 7)
        assert (daemon.timer.live, daemon.fires) == (False, fires)
