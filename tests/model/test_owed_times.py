"""Commands that waited out an outage find times that were due before them."""

import pytest

from nsq_scheduler.errors import Invalid
from nsq_scheduler.model.timers.history import Missed
from nsq_scheduler.model.timers.timer import Timer

from .helpers import T0, cancel, due_seconds, fire, modify, pause, resume, start, trigger


def every_ten(**fields):
    timer = Timer("a")
    start(timer, 0, {"every": "10s", "misfire": "all"} | fields)
    return timer


def missed(timer):
    return [
        ((entry.since - T0) / 1000, entry.count, entry.why)
        for entry in timer.history.fires
        if isinstance(entry, Missed)
    ]


@pytest.mark.parametrize(
    ("rule", "fired", "dropped"),
    [
        ({"misfire": "all"}, [10, 20, 30, 50, 60], []),
        ({"misfire": "once"}, [10], [(20, 2, "outage"), (50, 2, "outage")]),
        ({"misfire": "skip", "grace": "35s"}, [30, 50, 60], [(10, 2, "grace")]),
        ({"max_runs": 2}, [10, 20], []),
    ],
)
def test_times_before_a_pause_follow_the_misfire_rule(rule, fired, dropped):
    timer = every_ten(**rule)
    pause(timer, 35)
    resume(timer, 46)
    assert due_seconds(fire(timer, 62)) == fired
    assert missed(timer) == dropped
    assert timer.progress.missed == sum(count for _, count, _ in dropped)
    assert timer.next_at == (None if "max_runs" in rule else T0 + 70_000)


def test_they_wait_for_the_resume():
    timer = every_ten()
    pause(timer, 25)
    assert fire(timer, 100) == []
    resume(timer, 105)
    assert due_seconds(fire(timer, 106)) == [10, 20]


@pytest.mark.parametrize("change", [modify, start])
def test_a_new_schedule_leaves_the_old_one_its_times(change):
    timer = every_ten()
    change(timer, 35, {"every": "20s", "misfire": "all"})
    assert due_seconds(fire(timer, 60)) == [10, 20, 30, 55]
    assert timer.progress.runs == 4


def test_a_plan_that_is_replaced_fires_no_more_owed_times_than_it_had_runs():
    timer = every_ten(max_runs=2)
    start(timer, 35, {"after": "1s", "max_runs": 1})
    assert due_seconds(fire(timer, 60)) == [10, 20, 36]
    assert timer.state == "done"


def test_a_cancel_stops_them():
    timer = every_ten()
    pause(timer, 25)
    resume(timer, 26)
    cancel(timer, 27)
    assert fire(timer, 60) == []


def test_a_backfill_fires_each_time_in_order_and_leaves_the_schedule_alone():
    timer = every_ten()
    [regular] = fire(timer, 10)
    assert trigger(timer, 15, span=(-20, 10)) == "applied"
    fires = fire(timer, 15)
    assert due_seconds(fires) == [-20, -10, 0, 10]
    assert all(each.manual for each in fires)
    assert regular.id not in {each.id for each in fires}
    assert (timer.progress.runs, timer.next_at) == (1, T0 + 20_000)
    assert trigger(timer, 15, span=(-20, 10)) == "unchanged"


def test_a_backfill_that_overtakes_its_start_still_fires():
    timer = Timer("a")
    assert trigger(timer, 1, span=(-10, 0)) == "not_found"
    start(timer, 0, {"every": "10s"})
    assert due_seconds(fire(timer, 1)) == [-10, 0]


@pytest.mark.parametrize(
    ("span", "cause"),
    [((-10_000, 0), "more than 1,000"), ((0, 20), "still to come"), ((1, 9), "no time between")],
)
def test_a_backfill_that_cannot_be_done_whole_is_refused(span, cause):
    timer = every_ten()
    with pytest.raises(Invalid, match=cause):
        trigger(timer, 9, span=span)
    assert fire(timer, 9) == []


def test_a_trigger_that_is_sent_again_with_its_key_fires_once():
    timer = every_ten()
    assert [trigger(timer, n, key=key) for n, key in enumerate("aab", 1)] == [
        *("applied", "unchanged", "applied")
    ]
    assert due_seconds(fire(timer, 5)) == [1, 3]
