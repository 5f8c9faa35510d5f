"""What has fired stays remembered when a watch's settings change."""

import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from nsq_scheduler.consumers.watch.lease import Identity, assign
from nsq_scheduler.daemon import running
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.watch.marks import MarkSet
from tests.support.waiting import until, until_async

from .conftest import PAST, logged


def watch(database="shop", topic="a", name="", column="due", offset=0):
    return Identity(name, "orders", "id", column, database, topic, offset, "{}")


def ids(former, watches):
    sets = [MarkSet(id, msgspec.json.encode(holder), 0) for id, holder in enumerate(former)]
    found = assign(sets, watches)
    return [found[each].id if each in found else None for each in watches]


def test_each_watch_gets_the_marks_most_like_it():
    a, b = watch(topic="a"), watch(topic="b")
    assert ids([a], [b, a]) == [None, 0]
    assert ids([a, b], [watch("new", "c"), watch("new", "b"), watch("new", "a")]) == [None, 1, 0]
    assert ids([a], [watch(offset=-5)]) == [0]
    assert ids([a], [watch(name="own"), watch(column="other"), watch(topic="")]) == [None] * 3


def test_the_ids_of_marks_that_name_no_watch():
    # The ids that 0.1.0 gave these two watches.
    sets = [MarkSet(48327189077137740, None, 0), MarkSet(49011604006467150, None, 0)]
    found = assign(sets, [watch(offset=5), watch(), watch(topic="")])
    assert found == {watch(): sets[0], watch(topic=""): sets[1]}


async def fired_by(shop, probe, **fields):
    """Run a node until it has fired a new row, which it does after the older ones."""
    shop.add((probe, "2021-01-01 00:00:00"))
    tap = shop.service.tap(fields["topic"])
    named = {name.lower(): value for name, value in shop.service.settings.items()}
    async with running(Settings(**named, port=0, watch=[shop.entry(**fields)])):
        await until_async(lambda: any(m.json()["id"] == probe for m in tap.messages), 30)
    return sorted(message.json()["id"] for message in tap.messages)


@pytest.mark.parametrize("upgraded", [False, True])
async def test_a_new_topic_and_database_name_fire_nothing_again(sqlite_shop, tmp_path, upgraded):
    shop, topic = sqlite_shop, sqlite_shop.service.topic
    shop.create((1, PAST))
    assert await fired_by(shop, 2, topic=f"{topic}.a") == [1, 2]
    if upgraded:  # As the migration leaves a set of marks.
        with closing(sqlite3.connect(tmp_path / "timers.db")) as store, store:
            store.execute("UPDATE scheduler_watches SET holder = NULL, recent = NULL")
    assert await fired_by(shop, 3, topic=f"{topic}.b") == [3]
    shop.add((4, "2021-01-01 00:00:00"))
    moved = shutil.copy(tmp_path / "the shop.db", tmp_path / "moved.db")
    shop.run("DELETE FROM orders WHERE id = 4")
    assert await fired_by(shop, 4, topic=f"{topic}.c", url=f"sqlite:///{moved}") == [4]
    assert await fired_by(shop, 5, topic=f"{topic}.d", name="afresh") == [1, 2, 3, 4, 5]


async def test_marks_outlast_a_timezone_that_is_left_out(sqlite_shop):
    shop, topic = sqlite_shop, sqlite_shop.service.topic
    shop.create((1, PAST))
    assert await fired_by(shop, 2, topic=f"{topic}.a") == [1, 2]
    assert shop.daemon("run-due", wait=False, entries=[shop.entry(timezone=None)]).wait() == 0
    assert await fired_by(shop, 3, topic=f"{topic}.b") == [3]


def test_a_rolling_change_of_topic_fires_each_row_once(mysql_shop):
    shop = mysql_shop
    shop.create((1, PAST), (2, PAST))
    renamed = [shop.entry(topic=f"{shop.service.topic}.new")]
    tap = shop.service.tap(renamed[0]["topic"])
    old = shop.daemon(POLL_EVERY="1h")  # It polls once, and so has a long lease.
    shop.events(2)
    new = shop.daemon(entries=renamed)
    [waiting] = until(lambda: logged(new, "watched table cannot be read"))
    assert "waiting to take over" in waiting["cause"]
    shop.add((3, PAST))  # Not sooner, or the old daemon's first scan could still reach it.

    check = shop.daemon("check", wait=False, entries=[*renamed, shop.entry(name="afresh")])
    assert check.wait() == 0
    counts = [line.split(": ")[-1] for line in check.log.splitlines()[-2:]]
    assert counts == ["1 past row will fire", "3 past rows will fire"]

    assert old.stop() == 0
    shop.add((4, PAST))
    until(lambda: any(message.json()["id"] == 4 for message in tap.messages))
    everywhere = shop.events() + [message.json() for message in tap.messages]
    assert sorted(event["id"] for event in everywhere) == [1, 2, 3, 4]
