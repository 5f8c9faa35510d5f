"""The ordering rule, case by case."""

import pytest
from hypothesis import given, strategies

from nsq_scheduler.errors import Invalid
from nsq_scheduler.model.timers import progress, tag_commands
from nsq_scheduler.model.timers.timer import Timer

from .helpers import HOUR, T0, cancel, fire, instruction, modify, pause, resume, start, trigger


def test_of_competing_keep_starts_the_first_to_be_stamped_wins():
    timer = Timer("a")
    assert start(timer, 2, {"after": "1h"}, 2, keep=True) == "applied"
    assert start(timer, 1, {"after": "1h"}, 1, keep=True) == "applied"
    assert start(timer, 3, {"after": "1h"}, 3, keep=True) == "unchanged"
    assert timer.payload == b"1"


@pytest.mark.parametrize("run_is_open", [False, True])
def test_a_keep_start_that_comes_after_its_rival_has_fired_does_not_fire(run_is_open):
    timer = Timer("a")
    start(timer, 2, {"after": "1s"}, keep=True)
    timer.work.busy = run_is_open
    assert len(fire(timer, 3)) == 1
    start(timer, 1, {"after": "1s"}, keep=True)
    assert (fire(timer, 10), timer.progress.runs) == ([], 1)


def test_the_first_ignored_keep_start_takes_over_after_an_older_cancel():
    timer = Timer("a")
    for second in (1, 4, 3):
        start(timer, second, {"after": "1h"}, second, keep=True)
    cancel(timer, 2)
    assert (timer.state, timer.payload, timer.next_at) == ("scheduled", b"3", T0 + 3000 + HOUR)


def test_a_keep_start_stamped_before_the_finish_is_stale():
    timer = Timer("a")
    start(timer, 0, {"after": "5s"})
    fire(timer, 5)
    assert start(timer, 4, {"after": "5s"}, keep=True) == "stale"
    assert start(timer, 6, {"after": "5s"}, keep=True) == "applied"


def test_a_start_redelivered_after_its_fire_does_not_fire_again():
    timer = Timer("a")
    start(timer, 0, {"after": "5s"})
    assert len(fire(timer, 5)) == 1
    assert start(timer, 0, {"after": "5s"}) == "unchanged"
    start(timer, 6, {"after": "5s"}, keep=True)
    assert len(fire(timer, 11)) == 1
    assert start(timer, 0, {"after": "5s"}) == "stale"
    assert fire(timer, 100) == []


@pytest.mark.parametrize(
    ("schedule", "again"),
    [
        ({"at": T0 + 1000}, False),
        ({"every": "1s", "max_runs": 2, "misfire": "all"}, False),
        ({"every": "1s", "end_at": T0 + 2000, "misfire": "all"}, False),
        ({"after": "1s"}, True),
        ({"every": "1s", "max_runs": 1}, True),
    ],
)
def test_repeating_the_schedule_of_a_done_timer(schedule, again):
    timer = Timer("a")
    start(timer, 0, schedule)
    fire(timer, 5)
    assert timer.state == "done"
    assert start(timer, 6, schedule) == ("applied" if again else "unchanged")
    assert bool(fire(timer, 20)) == again


@pytest.mark.parametrize("order", ["cancel first", "start first"])
def test_cancel_and_start_begin_a_used_up_plan_again(order):
    timer, plan = Timer("a"), {"every": "1s", "max_runs": 2, "misfire": "all"}
    start(timer, 0, plan)
    fire(timer, 5)
    steps = [lambda: cancel(timer, 6), lambda: start(timer, 7, plan)]
    for step in steps if order == "cancel first" else reversed(steps):
        step()
    assert [each.due_at - T0 for each in fire(timer, 20)] == [8000, 9000]


def test_a_late_cancel_does_not_undo_a_fire_nor_let_it_repeat():
    timer = Timer("a")
    start(timer, 0, {"at": T0 + 5000})
    fire(timer, 5)
    assert cancel(timer, 3) == "stale"
    assert start(timer, 4, {"at": T0 + 5000}) == "unchanged"
    assert (timer.state, fire(timer, 10)) == ("done", [])


def test_a_modify_never_revives_or_rewrites_a_finished_timer():
    timer = Timer("a")
    start(timer, 0, {"after": "1s"})
    fire(timer, 1)
    assert modify(timer, 2, {"after": "1h"}) == "not_found"
    assert (timer.state, timer.schedule.after) == ("done", 1000)


def test_an_overtaken_start_does_not_repeat_the_fire_of_a_newer_modify():
    timer = Timer("a")
    start(timer, 0, {"after": "1h"})
    modify(timer, 2, {"after": "1s"})
    assert len(fire(timer, 3)) == 1
    start(timer, 1, {"after": "1h"})
    assert fire(timer, 7200) == []


def test_a_modify_keeps_the_run_count_so_a_plan_is_not_lengthened():
    timer = Timer("a")
    start(timer, 0, {"every": "1s", "max_runs": 3, "misfire": "all"})
    fire(timer, 2)
    modify(timer, 2.5, {"every": "2s", "max_runs": 3, "misfire": "all"})
    assert [each.run for each in fire(timer, 100)] == [3]


def test_a_new_schedule_begins_after_the_last_time_fired():
    timer = Timer("a")
    start(timer, 0, {"cron": "*/10 * * * * *"})
    fire(timer, 10)
    modify(timer, 1, {"cron": "*/5 * * * * *"})
    assert timer.next_at == T0 + 15_000


@given(strategies.permutations(range(5)))
def test_the_latest_of_pause_and_resume_wins_and_registering_again_keeps_it(order):
    timer = Timer("a")
    start(timer, 0, {"every": "1h"})
    steps = [
        lambda: pause(timer, 1),
        lambda: resume(timer, 2),
        lambda: pause(timer, 3),
        lambda: start(timer, 4, {"every": "1h"}),
        lambda: start(timer, 5, {"every": "60m"}),
    ]
    for place in order:
        steps[place]()
    assert (timer.state, timer.next_at) == ("paused", T0 + HOUR)


def test_a_pause_that_overtakes_its_start_applies():
    timer = Timer("a")
    assert pause(timer, 1) == "not_found"
    start(timer, 0, {"after": "1s"})
    assert timer.state == "paused"


@given(strategies.permutations([1, 1, 2, 2, 3]))
def test_each_trigger_fires_once_in_any_order(seconds):
    timer, fire_ids = Timer("a"), []
    start(timer, 0, {"every": "1h"})
    for second in seconds:
        trigger(timer, second)
        fire_ids += [each.id for each in fire(timer, 10)]
    assert len(fire_ids) == len(set(fire_ids)) == 3
    assert (timer.progress.runs, timer.next_at) == (0, T0 + HOUR)


def test_old_triggers_are_forgotten_without_firing_again():
    timer = Timer("a")
    start(timer, 0, {"every": "100d"})
    for second in (1, 10_000, 20_000):
        trigger(timer, second)
        fire(timer, second)
    assert len(timer.triggers.fired) == 1
    assert trigger(timer, 1) == "stale"


def test_a_schedule_that_can_never_fire_is_refused_and_changes_nothing():
    timer = Timer("a")
    start(timer, 0, {"after": "1h"})
    with pytest.raises(Invalid, match="never fire"):
        start(timer, 10, {"every": "1h", "end_at": T0 + 20_000})
    assert timer.next_at == T0 + HOUR


def test_after_an_outage_a_timer_with_jitter_fires_once():
    timer = Timer("a")
    start(timer, 0, {"every": "1s", "jitter": "5s"})
    assert len(fire(timer, 100)) == 1
    assert (timer.progress.missed, timer.next_at) == (99, T0 + 101_000)


def test_jitter_delays_each_fire_but_moves_and_loses_no_time():
    timer = Timer("a")
    start(timer, 0, {"every": "1s", "jitter": "5s"})
    fires = []
    while len(fires) < 50:
        now = progress.wakes_at(timer)
        assert progress.take_due(timer, now - 1, now - 1, 100) == []
        fires += progress.take_due(timer, now, now, 100)
    assert all(0 <= each.fired_at - each.due_at <= 5000 for each in fires)
    assert [each.due_at - T0 for each in fires[:50]] == list(range(1000, 51_000, 1000))


@pytest.mark.parametrize("by_tag", [False, True])
def test_an_ignored_keep_start_with_no_time_left_does_not_make_the_cancel_fail(by_tag):
    timer, over = Timer("a"), {"every": "1s", "end_at": T0 + 2000}
    start(timer, 0, over, tags=("t",), paused=True)
    start(timer, 4, over, keep=True)
    modify(timer, 1, {"every": "1h"})
    if by_tag:
        tag_commands.obey(timer, {"t": [instruction(3, "cancel", tag="t")]})
    else:
        assert cancel(timer, 3) == "applied"
    assert (timer.state, fire(timer, 7200)) == ("done", [])


def test_skip_does_not_jump_to_a_time_that_catch_up_has_not_reached():
    timer, now = Timer("a"), T0 + 101_000
    start(timer, 0, {"every": "10s", "misfire": "skip", "grace": "5s"})
    assert progress.take_due(timer, T0 + 95_000, now, 100) == []
    assert [each.due_at for each in progress.take_due(timer, now, now, 100)] == [T0 + 100_000]


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (1, 0, 0, 1)])
def test_nothing_fires_from_a_pause_that_its_resume_overtook(order):
    timer, switches = Timer("a"), [lambda: pause(timer, 1), lambda: resume(timer, 35)]
    start(timer, 0, {"every": "10s", "misfire": "all"})
    for place in order:
        switches[place]()
    assert [each.due_at - T0 for each in fire(timer, 45)] == [40_000]


@pytest.mark.parametrize("order", ["ts", "st", "tst", "stct"])
def test_a_trigger_from_before_the_timer_existed_never_fires_it(order):
    timer = Timer("a")
    steps = {
        "c": lambda: cancel(timer, 0),
        "t": lambda: trigger(timer, 1),
        "s": lambda: start(timer, 2, {"after": "1h"}),
    }
    for step in order:
        steps[step]()
    assert fire(timer, 10) == []


def test_a_trigger_that_found_the_timer_done_does_not_fire_its_successor_when_redelivered():
    timer = Timer("a")
    start(timer, 0, {"after": "1s"})
    fire(timer, 1)
    assert trigger(timer, 2) == "not_found"
    start(timer, 3, {"after": "1h"})
    assert trigger(timer, 2) == "stale"
    assert fire(timer, 10) == []


def test_a_trigger_that_a_debounce_overtook_still_fires():
    timer = Timer("a")
    for second in (2, 0):
        start(timer, second, {"after": "1h"})
    assert trigger(timer, 1) == "applied"
    assert len(fire(timer, 10)) == 1


@pytest.mark.parametrize("schedule", [{"after": 0}, {"every": "10s"}])
@pytest.mark.parametrize("has_fired_since", [False, True])
def test_a_cancel_that_a_start_overtook_spares_the_run_of_that_start(schedule, has_fired_since):
    timer = Timer("a")
    start(timer, 0, schedule)
    timer.work.busy = True
    fire(timer, 10)
    start(timer, 12, schedule)
    if has_fired_since:
        assert fire(timer, 20)
    cancel(timer, 11)
    assert (timer.live, timer.work.busy) == (True, has_fired_since)
