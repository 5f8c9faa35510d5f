"""How long timers wait for a source that is away, by how it was last seen."""

import pytest

from nsq_scheduler.bus.presence import Patience, Presence

SILENCE, LIMIT = 5, 300


def source(is_caught_up=True):
    """One that was seen at time 0, and missed at time 10."""
    presence = Presence("s", patience := Patience(SILENCE, LIMIT), 0)
    presence.seen(0, is_caught_up)
    presence.missed(10, "no answer")
    return presence, patience


def end_of_wait(presence, start=10, is_running=False, has_stopped=False):
    for now in range(start, 2000):
        presence.review(now, is_running, has_stopped)
        if presence.state != "awaited":
            return now, presence.state
    return None


@pytest.mark.parametrize(
    ("is_caught_up", "facts", "end"),
    [
        (True, {"has_stopped": True}, (10, "stopped")),
        (True, {}, (10 + SILENCE, "passed_over")),
        (True, {"is_running": True}, (10 + LIMIT, "passed_over")),
        (False, {"has_stopped": True}, (10 + LIMIT, "passed_over")),
        (False, {}, (10 + LIMIT, "passed_over")),
    ],
)
def test_each_risky_pass_is_one_error_and_one_count(logs, is_caught_up, facts, end):
    presence, patience = source(is_caught_up)
    assert end_of_wait(presence, **facts) == end
    assert end_of_wait(presence, 1000, **facts) == (1000, end[1])
    errors = [(line["source"], line["cause"]) for line in logs if line["log_level"] == "error"]
    assert errors == [("s", "no answer")] * (end[1] == "passed_over")
    assert patience.passes == len(errors)


def test_one_that_was_never_seen_gets_the_limit():
    presence = Presence("s", Patience(SILENCE, LIMIT), 10)
    assert end_of_wait(presence, has_stopped=True) == (10 + LIMIT, "passed_over")


@pytest.mark.parametrize(("cut_at", "wait"), [(11, LIMIT), (100, SILENCE)])
def test_the_wait_begins_again_after_our_own_outage(cut_at, wait):
    presence, _ = source()
    end_of_wait(presence, has_stopped=True)
    presence.cut_off(cut_at)
    assert end_of_wait(presence, cut_at, has_stopped=True) is None
    presence.reconnected(200)
    assert end_of_wait(presence, 200, has_stopped=True) == (200 + wait, "passed_over")


def test_one_that_returns_is_awaited_even_if_it_cannot_be_read():
    presence, _ = source()
    end_of_wait(presence)
    assert end_of_wait(presence, 100, is_running=True) == (100 + LIMIT, "passed_over")
