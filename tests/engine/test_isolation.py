"""One bad or huge timer harms no other."""

import json

from nsq_scheduler.model import record
from nsq_scheduler.schedules import Schedule
from nsq_scheduler.store.timers import reads
from tests.support.waiting import until_async

from .conftest import start

HOUR = 3_600_000


async def test_an_unreadable_row_is_set_aside_whole_and_can_be_replaced(node):
    await node.send(
        *(start(name, {"after": "1h"}) for name in ("a", "junk", "zone", "action", "z"))
    )
    await node.sql("UPDATE scheduler SET short_record = x'c1ff00' WHERE id = x'6a756e6b'")
    for name, part, value in [
        ("zone", "schedule", Schedule(cron="* * * * *", timezone="Mars/Olympus")),
        ("action", "action", '{"type":"publish","topic":"no good"}'),
    ]:
        where = f"WHERE id = x'{name.encode().hex()}'"
        timer = record.decode(
            name, (await node.sql(f"SELECT short_record FROM scheduler {where}"))[0][0]
        )
        setattr(timer.definition, part, value)
        await node.sql(
            f"UPDATE scheduler SET short_record = x'{record.encode(timer).hex()}' {where}"
        )

    assert [fire["id"] for fire in await node.advance(HOUR + 10)] == ["a", "z"]
    for timer in (await node.timers(["junk", "zone", "action"])).values():
        assert timer["state"] == "failed"
        assert "cannot be read" in timer["error"]
    assert await node.sql("SELECT short_record FROM scheduler WHERE id = x'6a756e6b'") == [
        (b"\xc1\xff\0",)
    ]

    again = [start(name, {"after": "1h"}) for name in ("junk", "zone", "action")]
    assert await node.send(*again) == ["applied"] * 3
    assert len(await node.advance(HOUR + 10)) == 3


async def test_ids_and_tags_are_compared_byte_for_byte(node):
    names = ["a", "A", "á", "a ", " a", "😀", "😁", "a\0", "'; --", "%s \\", "é" * 200, "😀" * 200]
    await node.send(*(start(name, {"after": "1h"}, tags=[name]) for name in [*names, 42]))
    assert await node.send({"type": "cancel", "id": "42"}) == ["applied"]
    await node.send({"type": "cancel", "tag": "a"})
    assert sorted(fire["id"] for fire in await node.advance(HOUR + 10)) == sorted(names[1:])


async def test_large_timers_are_handled_a_few_at_a_time(node, monkeypatch):
    monkeypatch.setattr(reads, "BATCH_BYTES", 300_000)
    action = {"type": "publish", "topic": "big"}
    big = [
        start(f"big-{n}", {"after": "1h"}, action=action | {"text": f"{n:02}" * 50_000}, tags=["t"])
        for n in range(40)
    ]
    await node.send(*big, *(start(f"small-{n}", {"after": "1h"}, tags=["t"]) for n in range(40)))
    assert (
        await node.send(*({"type": "cancel", "id": f"big-{n}"} for n in range(20)))
        == ["applied"] * 20
    )
    await node.send({"type": "pause", "tag": "t"})
    assert await node.advance(HOUR + 10) == []
    await node.send({"type": "resume", "tag": "t"})
    await until_async(lambda: len(node.published["big"]) + len(node.published["out"]) == 60)
    assert sorted(node.published["big"]) == [b"%02d" % n * 50_000 for n in range(20, 40)]


async def test_a_message_that_nsqd_can_never_take_fails_alone(node):
    await node.start(nsq_max_msg_size=2000)
    fits_only_without_meta = start("huge", {"after": "1h"})
    fits_only_without_meta["action"]["message"] = {"text": "x" * 1950}
    await node.send(
        start("a", {"after": "1h"}), fits_only_without_meta, start("z", {"after": "1h"})
    )
    assert [fire["id"] for fire in await node.advance(HOUR + 10)] == ["a", "z"]
    timer = await node.timer("huge")
    assert timer["state"] == "failed"
    assert "2000" in timer["error"]
    (notice,) = map(json.loads, node.published["scheduler.failed"])
    assert (notice["id"], notice["run"]["state"]) == ("huge", "failed")
