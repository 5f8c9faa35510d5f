import itertools
import struct

from hypothesis import given
from hypothesis import strategies as st

from nsq_scheduler.bus.frames import FrameReader


@given(
    st.lists(st.tuples(st.integers(0, 2), st.binary(min_size=1, max_size=60)), max_size=8),
    st.sets(st.integers(0, 500)),
)
def test_frames_survive_any_cutting(frames, cuts):
    stream = b""
    for kind, body in frames:
        content = struct.pack(">qH16s", 5, 1, b"0123456789abcdef") + body if kind == 2 else body
        stream += struct.pack(">ii", len(content) + 4, kind) + content
    reader, messages, others = FrameReader(None), [], []
    for start, end in itertools.pairwise([0, *sorted(cuts), None]):
        new_messages, new_others = reader.read(stream[start:end])
        messages += new_messages
        others += new_others
    assert others == [frame for frame in frames if frame[0] != 2]
    assert [(m.timestamp, m.id, m.body) for m in messages] == [
        (5, b"0123456789abcdef", body) for kind, body in frames if kind == 2
    ]
