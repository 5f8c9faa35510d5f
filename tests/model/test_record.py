"""What is stored is all that there is to a timer."""

import pytest
from msgspec.structs import replace

from nsq_scheduler.model.ordering.instruction import Author
from nsq_scheduler.model.timers import record
from nsq_scheduler.model.timers.plain import Plain
from nsq_scheduler.model.timers.timer import Timer

from .helpers import T0, fire, pause, stamp, start, stored, trigger


@pytest.mark.parametrize(
    "schedule",
    [{"after": "1h"}, {"after": 0}, {"at": T0 + 5}, {"at": T0, "jitter": "1s"}, {"every": "1s"}],
)
@pytest.mark.parametrize(
    "parts", [{}, {"tags": ("a", "é")}, {"note": "n"}, {"notify": "t"}, {"paused": True}]
)
def test_a_timer_reads_back_whole_at_every_step(schedule, parts):
    timer = Timer("a")
    for step in (
        lambda: start(timer, 0, schedule, **parts),
        lambda: setattr(timer.history.commands[0], "author", Author("http", "ada")),
        lambda: fire(timer, 1),
        lambda: trigger(timer, 2),
        lambda: pause(timer, 3),
    ):
        step()
        assert stored(timer) == timer


def test_a_plain_one_shot_takes_little_more_than_its_action():
    plain = Plain(stamp(0), None, T0 + 5, "{}", b"0", (), None)
    assert len(record.encode_plain(plain)) < 100


def test_a_first_cancel_or_reset_leaves_the_length_of_a_plain_record_as_it_was():
    plain = Plain(stamp(0), None, T0 + 5, "{}", b"0", (), None)
    old = record.encode_plain(plain)
    later = replace(stamp(1), source=b"0123456789abcdef", position=200)
    start = replace(plain, stamp=later, due=T0 + 6)
    for new in (replace(plain, cancel=(later, None)), plain.reset(start)):
        rewritten = record.rewrite_plain(new, old)
        assert (len(rewritten), record.decode_plain(rewritten)) == (len(old), new)


def test_most_fires_leave_the_length_of_a_repeating_timer_as_it_was():
    timer, lengths = Timer("a"), set()
    start(timer, 0, {"every": "1s"})
    for second in range(1, 21):
        fire(timer, second)
        lengths.add(len(record.encode(timer)))
    assert timer.progress.runs == 20
    assert len(lengths) <= 5


def test_a_later_format_is_told_from_damage():
    with pytest.raises(record.NewerRecord, match="upgrade this node"):
        record.decode("a", bytes([record.FORMAT + 1]) + b"\x90")
    for damaged in (b"", b"\x01", b"\x01\xc1", b"\x01\x90", b"\xc1\xff"):
        with pytest.raises(ValueError, match=r"format number|truncated|Expected|malformed"):
            record.decode("a", damaged)
