"""A start, a modify and an update change only what differs, whichever arrives first."""

import json
from itertools import permutations

import pytest

from nsq_scheduler.model.commands.instants import instants_in
from nsq_scheduler.model.timers import merge, progress, record, tag_commands
from nsq_scheduler.model.timers.timer import Timer
from nsq_scheduler.schedules import format_time, parse_time

from .helpers import T0, cancel, due_seconds, fire, instruction, modify, pause, start, stored

EDITS = pytest.mark.parametrize("kind", ["start", "modify"])


def second_of(time):
    return (parse_time(time) - T0) / 1000


def send(timer, time, kind, schedule):
    new = instruction(second_of(time), kind, schedule, message=0)
    new.instants = instants_in(json.dumps({"schedule": schedule}).encode(), new.schedule)
    return merge.apply(timer, new)


def fired_by(timer, time):
    return [format_time(each.due_at)[:16] for each in fire(timer, second_of(time))]


def next_of(timer):
    return format_time(timer.next_at)[:16]


@EDITS
@pytest.mark.parametrize(
    "option",
    [
        {"max_runs": 6},
        {"jitter": "1s"},
        {"end_at": T0 + 60_000},
        {"misfire": "skip", "grace": "5s"},
        {"timezone": "Asia/Tokyo"},
    ],
)
def test_an_option_leaves_the_grid(kind, option):
    timer = Timer("a")
    start(timer, 0, {"every": "30s"})
    fire(timer, 30)
    assert merge.apply(timer, instruction(47, kind, {"every": "30s"} | option, 0)) == "applied"
    assert (timer.next_at, timer.progress.runs) == (T0 + 60_000, 1)


def test_a_later_end_gives_no_time_from_before_the_edit():
    timer = Timer("a")
    start(timer, 0, {"every": "10s", "end_at": T0 + 20_000, "misfire": "all"})
    timer.work.busy = True
    assert due_seconds(fire(timer, 20)) == [10, 20]
    modify(timer, 55, {"every": "10s", "misfire": "all"})
    assert due_seconds(fire(timer, 60)) == [60]


@pytest.mark.parametrize(
    ("change", "schedule", "due"),
    [
        (modify, {"after": "100s", "jitter": "5s"}, 100),
        (modify, {"after": "100s", "max_wait": "1h"}, 100),
        (modify, {"after": "100s"}, 140),
        (modify, {"after": "90s", "jitter": "5s"}, 130),
        (start, {"after": "100s", "jitter": "5s"}, 140),
    ],
)
def test_when_a_delay_counts_anew(change, schedule, due):
    timer = Timer("a")
    start(timer, 0, {"after": "100s"})
    change(timer, 40, schedule)
    assert timer.next_at == T0 + due * 1000


@EDITS
def test_three_bills_stay_three_at_another_hour(kind):
    timer, plan = Timer("a"), {"cron": "0 6 1 * *", "max_runs": 3, "misfire": "all"}
    send(timer, "2027-01-20T00:00Z", "start", plan)
    assert len(fired_by(timer, "2027-03-02T00:00Z")) == 2
    send(timer, "2027-03-02T00:00Z", kind, plan | {"cron": "0 7 1 * *"})
    assert fired_by(timer, "2028-01-01T00:00Z") == ["2027-04-01T07:00"]

    send(timer, "2028-01-02T00:00Z", "start", plan | {"cron": "0 8 1 * *"})
    assert (fired_by(timer, "2029-01-01T00:00Z"), timer.state) == ([], "done")
    cancel(timer, second_of("2029-01-02T00:00Z"))
    send(timer, "2029-01-03T00:00Z", "start", plan)
    assert len(fired_by(timer, "2030-01-01T00:00Z")) == 3


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_heartbeat_leaves_its_watchdog_paused(order):
    timer = Timer("a")
    steps = [
        lambda: start(timer, 0, {"after": "10s"}),
        lambda: pause(timer, 1),
        lambda: start(timer, 2, {"after": "10s"}),
    ]
    for place in order:
        steps[place]()
    assert (timer.state, timer.next_at, fire(timer, 60)) == ("paused", T0 + 12_000, [])


def test_a_one_shot_that_has_fired_does_not_fire_again_for_another_jitter():
    timer = Timer("a")
    start(timer, 0, {"at": T0 + 5000})
    fire(timer, 5)
    assert start(timer, 6, {"at": T0 + 5000, "jitter": "1s"}) == "unchanged"
    assert fire(timer, 60) == []


BERLIN = {"cron": "0 9 * * *", "timezone": "Europe/Berlin"}
LONDON = BERLIN | {"timezone": "Europe/London"}
AZORES = BERLIN | {"timezone": "Atlantic/Azores"}


@EDITS
@pytest.mark.parametrize(
    ("edits", "next_time"),
    [
        ([LONDON], "2027-02-03T09:00"),
        ([LONDON, AZORES], "2027-02-03T10:00"),
        ([BERLIN | {"max_runs": 9}, LONDON], "2027-02-03T09:00"),
        ([LONDON, LONDON | {"jitter": "1s"}], "2027-02-03T09:00"),
    ],
)
def test_a_move_to_the_west_repeats_no_reminder(kind, edits, next_time):
    for order in permutations(enumerate(edits, 5)):
        timer = Timer("a")
        send(timer, "2027-02-01T12:00Z", "start", BERLIN)
        assert fired_by(timer, "2027-02-02T08:00Z") == ["2027-02-02T08:00"]
        for minute, schedule in order:
            send(timer, f"2027-02-02T08:0{minute}Z", kind, schedule)
        assert next_of(stored(timer)) == next_time


@pytest.mark.parametrize(
    ("cron", "started", "next_time"),
    [
        ("0 9 * * *", "2027-02-02T08:01Z", "2027-02-02T09:00"),
        ("*/10 * * * *", "2027-02-02T07:00Z", "2027-02-02T08:10"),
    ],
)
def test_a_move_to_the_west_drops_no_time_that_is_no_repeat(cron, started, next_time):
    timer = Timer("a")
    send(timer, started, "start", BERLIN | {"cron": cron})
    fired_by(timer, "2027-02-02T08:05Z")
    send(timer, "2027-02-02T08:05Z", "modify", LONDON | {"cron": cron})
    assert next_of(timer) == next_time


FORTNIGHTLY = {
    "rrule": "FREQ=WEEKLY;INTERVAL=2",
    "start_at": "2027-03-01T01:00:00.000Z",
    "end_at": "2027-12-01T01:00:00.000Z",
}
NEW_YORK = {"timezone": "America/New_York"}


@EDITS
def test_a_new_zone_keeps_the_wall_times_of_the_bounds_however_often_it_is_sent(kind):
    timer = Timer("a")
    send(timer, "2027-02-01T00:00Z", "start", FORTNIGHTLY)
    statuses = [send(timer, f"2027-02-0{n}T00:00Z", kind, FORTNIGHTLY | NEW_YORK) for n in (2, 3)]
    assert statuses == ["applied", "unchanged"]
    assert next_of(timer) == "2027-03-01T06:00"
    assert timer.schedule.end_at == parse_time("2027-12-01T01:00-05:00")
    send(timer, "2027-02-04T00:00Z", kind, FORTNIGHTLY)
    assert timer.schedule.as_json() == FORTNIGHTLY


@pytest.mark.parametrize("local", ["2027-02-28T20:00", "2027-02-28T20:00-05:00"])
def test_a_local_time_in_the_new_zone_is_taken_as_written(local):
    timer = Timer("a")
    send(timer, "2027-02-01T00:00Z", "start", FORTNIGHTLY)
    send(timer, "2027-02-02T00:00Z", "modify", FORTNIGHTLY | NEW_YORK | {"start_at": local})
    assert next_of(timer) == "2027-03-01T01:00"


@pytest.mark.parametrize("run_stays_open", [False, True])
def test_max_wait_fires_a_debounce_that_never_goes_quiet(run_stays_open):
    timer, fires = Timer("a"), []
    for second in range(0, 100, 4):
        fires += fire(timer, second - 0.5)
        start(timer, second, {"after": "10s", "max_wait": "30s"})
        timer.work.busy = run_stays_open
        timer = stored(timer)
    assert due_seconds(fires + fire(timer, 200)) == [30, 62, 94, 106]


def test_starts_that_come_before_an_overdue_max_wait_has_fired_do_not_delay_it():
    timer = Timer("a")
    for second in (0, 9, 18, 19, 21, 22):
        start(timer, second, {"after": "10s", "max_wait": "20s"})
    assert due_seconds(fire(timer, 20)) == [20]


#: By release 0.2.0: a start with the tag `t`, a pause of that tag, and a start that lifted it.
LIFTED_PAUSE = bytes.fromhex(
    "0196dc001294cf000001a3185c57d0cf18fae2770ae99400c400009ecd2710c0c0c0a3555443c0c0c000a46f6e63"
    "65cdea60c0a0c0a27b7dc40132cf000001a3185c7ee091a174a0a0c2c000c0c094cf000001a3185c5000cf18fae2"
    "7693b40000c40000009000c299cf000001a3185c7ee00000c0000000a0c2949395cf000001a3185c5000a7737461"
    "7274656494a3627573a0a0a090a095cf000001a3185c53e8a670617573656494a3627573a0a0a091a67061757365"
    "64a17495cf000001a3185c57d0a77374617274656494a3627573a0a0a093a87363686564756c65a6616374696f6e"
    "a6706175736564a090000096c2000000c20098939e94cf000001a3185c5000cf18fae27693b40000c40000a57374"
    "617274a0c4009ecd2710c0c0c0a3555443c0c0c000a46f6e6365cdea60c0a0c091a174c0c0c0c000a0c0c09e94cf"
    "000001a3185c53e8cf18fae276cf4eca00c40000a66d6f64696679c0c400c0c0c0c0c3c000a174c0c09e94cf0000"
    "01a3185c57d0cf18fae2770ae99400c40000a57374617274a0c4009ecd2710c0c0c0a3555443c0c0c000a46f6e63"
    "65cdea60c0a0c091a174c0c0c0c000a0c0c003cf000001a3185c57d0c0c080c0c0c0"
)


def test_a_late_command_brings_back_no_pause_that_was_lifted_under_format_1():
    timer = record.decode("a", LIFTED_PAUSE)
    tag_commands.obey(timer, {"t": [instruction(1, "modify", paused=True, tag="t")]})
    modify(timer, 4, note="newer")
    modify(timer, 3, tags=("t", "u"))
    assert (timer.state, timer.next_at) == ("scheduled", T0 + 12_000)
    assert (timer.tags, timer.note, timer.payload) == (("t", "u"), "newer", b"2")


@pytest.mark.parametrize(
    "option",
    [{"window": {"hours": "08:00-21:00"}}, {"window": {"hours": "12-21"}}, {"business_days": True}],
)
def test_a_one_shot_that_has_fired_does_not_fire_again_for_quiet_hours(option):
    timer, schedule = Timer("a"), {"at": "2037-03-09T09:00Z"}
    send(timer, "2037-03-09T01:00Z", "start", schedule)
    assert fired_by(timer, "2037-03-09T09:01Z") == ["2037-03-09T09:00"]
    assert send(timer, "2037-03-09T10:00Z", "start", schedule | option) == "unchanged"
    assert fired_by(timer, "2037-03-11T00:00Z") == []


def hours(text, **more):
    return {"window": {"hours": text, **more}}


def fires_through(kind, times, first, edits, run_stays_open=False):
    """The day and time of each fire. It starts on Thursday 4 March, and an edit is `5T07:00`."""
    timer, fired = Timer("a"), []
    send(timer, "2027-03-04T12:00Z", "start", times | first)
    timer.work.busy = run_stays_open
    for time, option in [*edits.items(), ("9T00:00", None)]:
        while (due := progress.scheduled_at(timer)) and due < parse_time(f"2027-03-0{time}Z"):
            fired += fired_by(timer, format_time(due))
        if option is not None:
            send(timer, f"2027-03-0{time}Z", kind, times | option)
        timer = stored(timer)
    return [each[9:] for each in fired]


FRIDAYS, SATURDAYS = {"cron": "0 3 * * FRI"}, {"cron": "0 3 * * SAT"}
EARLIER = {"business_days": {"roll": "previous"}}
MOVES = [
    (hours("8-21"), {"5T07:00": hours("6-21")}, ["5T07:00"]),
    (hours("8-21"), {"5T07:00": {}}, ["5T07:00"]),
    (hours("8-21"), {"5T07:00": hours("9-21")}, ["5T09:00"]),
    (hours("8-21"), {"5T07:00": hours("4-5")}, ["6T04:00"]),
    (hours("8-21"), {"5T07:00": hours("4-5"), "5T07:30": hours("4-6")}, ["6T04:00"]),
    (hours("8-21"), {"5T07:00": hours("2-5", roll="skip")}, ["5T08:00"]),
    (hours("8-21"), {"5T01:00": hours("9-21"), "5T02:00": hours("10-21")}, ["5T10:00"]),
    (hours("8-21"), {"5T08:30": hours("9-21")}, ["5T08:00"]),
    (hours("8-21"), {"5T08:30": hours("9-21"), "5T08:40": hours("10-21")}, ["5T08:00"]),
    ({}, {"5T04:00": hours("8-21")}, ["5T03:00"]),
]


@pytest.mark.parametrize(
    ("kind", "times"),
    [
        ("start", FRIDAYS),
        ("modify", FRIDAYS),
        ("modify", {"rrule": "FREQ=WEEKLY", "start_at": "2027-02-05T03:00Z"}),
        ("start", {"at": "2027-03-05T03:00Z"}),
        ("modify", {"after": "15h"}),
    ],
)
def test_another_window_neither_drops_nor_repeats_a_fire(kind, times):
    for first, edits, fires in MOVES:
        assert fires_through(kind, times, first, edits, run_stays_open=True) == fires, edits


@pytest.mark.parametrize(
    ("times", "first", "edits", "fires"),
    [
        (SATURDAYS, {"business_days": True}, {"7T10:00": {}}, ["7T10:00"]),
        (SATURDAYS, {"business_days": True}, {"6T10:00": EARLIER}, ["8T03:00"]),
        (SATURDAYS, EARLIER, {"5T10:00": {"business_days": True}}, ["5T03:00"]),
        (SATURDAYS, {}, {"5T10:00": EARLIER}, ["5T10:00"]),
        (
            {"cron": "0 3,9 5 * *"},
            hours("8-21"),
            {"5T08:30": hours("10-21")},
            ["5T08:00", "5T10:00"],
        ),
        (
            FRIDAYS,
            hours("8-21"),
            {"5T07:00": hours("4-5"), "5T07:30": hours("4-5") | {"max_runs": 9}},
            ["6T04:00"],
        ),
    ],
)
def test_each_time_fires_once_wherever_an_edit_moves_it(times, first, edits, fires):
    assert fires_through("modify", times, first, edits) == fires


@EDITS
@pytest.mark.parametrize(
    ("option", "times"),
    [
        (hours("8-21", roll="skip"), ("20:45", "20:52")),
        ({"business_days": {"roll": "skip"}}, ("23:45", "23:52")),
    ],
)
def test_a_restart_into_skipped_time_still_calls_off_the_pending_time(kind, option, times):
    timer, schedule = Timer("a"), {"after": "10m"} | option
    started, restarted = (f"2027-03-05T{time}" for time in times)
    send(timer, f"{started}Z", "start", schedule)
    assert send(timer, f"{restarted}:01Z", "keep", schedule) == "unchanged"
    assert send(timer, f"{restarted}:02Z", kind, schedule) == "applied"
    assert fired_by(timer, "2027-03-09T00:00Z") == []
