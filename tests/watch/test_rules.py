"""`where`, `offset` and `since`, and how a watch shows in the API."""

import pytest
from pydantic import ValidationError

from nsq_scheduler.schedules import format_time
from nsq_scheduler.settings import WatchRules
from tests.support.service import now_ms
from tests.support.waiting import until

from .conftest import PAST, spell

DAY = 86_400_000


def test_three_days_before_renewal_if_still_active(shop):
    now = now_ms() // 1000 * 1000
    shop.create((1, spell(now + DAY)), (2, spell(now + DAY)), (3, PAST), (4, spell(now + 9 * DAY)))
    shop.add((5, spell(now + 4 * DAY)), (6, spell(now + 5 * DAY)))
    shop.run("ALTER TABLE orders ADD COLUMN status VARCHAR(9) DEFAULT 'active'")

    def set_status(key, status):
        shop.run("UPDATE orders SET status = ? WHERE id = ?", (status, key))

    set_status(2, "ended")
    set_status(6, "ended")
    rules = {"where": {"status": ["active", "trial"]}, "offset": "-3d", "since": "2021-01-01"}
    daemon = shop.daemon(entries=[shop.entry(**rules), shop.entry(table="lost")])
    assert shop.fired(ahead=3 * DAY) == [1]
    first = {"id": 1, "value": format_time(now + DAY)}
    assert {"object_type": "orders", "property": "due", "offset": "-3d"} | first in shop.events()

    set_status(1, "ended")
    set_status(2, "trial")
    assert shop.fired(ahead=3 * DAY) == [1, 2]
    set_status(1, "active")  # It has fired for this date.
    assert shop.fired(ahead=3 * DAY) == [1, 2]

    def watches():
        return daemon.request("GET", "/api/watches")[1]["watches"]

    until(lambda: [watch["state"] for watch in watches()] == ["watching", "failing"])
    good, lost = watches()
    assert "no table 'lost'" in lost["problem"]
    assert (good["where"], good["offset"]) == (rules["where"], "-3d")
    shown = daemon.request("GET", f"/api/watches/{good['id']}")[1]
    assert [row["id"] for row in shown["next"]] == [5, 4]
    assert shown["next"][0]["due_at"] == format_time(now + DAY)
    assert {row["id"] for row in shown["fired"]} == {event["id"] for event in shop.events()}
    [fire] = [row for row in shown["fired"] if row["id"] == 1]
    assert (fire["value"], fire["due_at"]) == (first["value"], format_time(now - 2 * DAY))
    assert shown["fired"][0]["fired_at"] > fire["fired_at"] >= format_time(now)
    assert daemon.request("GET", f"/api/watches/{lost['id']}")[1]["next"] is None
    assert daemon.request("GET", "/api/watches/other")[0] == 404


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"offset": -3}, "with its unit"),
        ({"offset": "-1 month"}, "vary in length"),
        ({"since": "2027-01-01"}, "has no offset"),
        ({"where": {"status": []}}, "or a list of them"),
        ({"where": {"total": {">": 0}}}, "or a list of them"),
    ],
)
def test_mistakes(rules, words):
    with pytest.raises(ValidationError, match=words):
        WatchRules(**rules)
