from hypothesis import given
from hypothesis import strategies as st

from nsq_scheduler.engine.clock import Offset
from nsq_scheduler.engine.cluster import vote

MS = 1_000_000
#: Readings of a clock that is right, and so has an offset of 0.
right = st.builds(Offset, st.integers(-1000 * MS, 0), st.integers(0, 1000 * MS))
anything = st.integers(-(10**16), 10**16).map(lambda at: Offset(at, at)) | st.just(vote.UNKNOWN)


@given(right, right, anything)
def test_one_wrong_clock_leaves_the_time_between_the_right_two(one, other, wrong):
    agreed = vote.middle([one, wrong, other])
    assert (
        min(one.least, other.least) <= agreed.least <= 0 <= agreed.most <= max(one.most, other.most)
    )


def test_nodes_that_measure_a_wrong_nsqd_differently_correct_it_alike():
    now = Offset(0, 0)
    first = vote.correction_ms(Offset(-20_015 * MS, -19_995 * MS), now, [])
    assert 20_000 <= first <= 20_020
    assert vote.correction_ms(Offset(-20_002 * MS, -19_980 * MS), now, [first]) == first
    assert 5000 <= vote.correction_ms(Offset(-5010 * MS, -4990 * MS), now, [first]) <= 5020
    assert vote.correction_ms(Offset(-60 * MS, -40 * MS), now, [first]) == 0
