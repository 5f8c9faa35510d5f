"""Finding, grouping, retrying and dismissing runs, on each kind of store."""

from urllib.parse import urlencode

import pytest

from nsq_scheduler.engine.runs import by_hand
from nsq_scheduler.queries import runs as search
from tests.actions.receiver import Receiver
from tests.support.waiting import until_async


@pytest.fixture
async def outage(sql_url, start_api, monkeypatch):
    """`a-0` to `a-29` have failed, `b-0` to `b-9` too at another target, and `c-0` is retrying."""
    # So that searches and bulk actions take several steps.
    monkeypatch.setattr(search, "WINDOW_RUNS", 7)
    monkeypatch.setattr(by_hand, "BATCH_RUNS", 4)
    api = await start_api(sql_url=sql_url, http_allow="127.0.0.1")
    with Receiver() as one, Receiver() as other:
        api.partners = {}
        for name, receiver, status, count in (
            ("a", one, 404, 30),
            ("b", other, 410, 10),
            ("c", one, 500, 1),
        ):
            api.partners[name] = partner = receiver.endpoint(*[status] * count, 200)
            fields = {"action": partner.action(retry={"delay": "1h"}), "tags": [f"tag-{name}"]}
            await api.apply(
                *(api.start(f"{name}-{n}", {"after": 0}, **fields) for n in range(count))
            )
        await until_counts(api, failed=40, retrying=1)
        yield api


async def until_counts(api, **wanted):
    async def reached():
        return wanted.items() <= (await api.get("/stats"))["runs"].items()

    await until_async(reached, 30)


async def listed(api, **query):
    runs, cursor = [], ""
    while cursor is not None:
        page = await api.get(f"/api/runs?{urlencode(query | {'cursor': cursor, 'limit': 6})}")
        runs, cursor = runs + page["runs"], page["cursor"]
    return runs


async def test_filters_and_groups(outage):
    failed = await listed(outage, state="failed")
    assert len({run["id"] for run in failed}) == 40
    assert failed == sorted(failed, key=lambda run: (run["finished_at"], run["id"]), reverse=True)
    groups = (await outage.get("/api/runs/groups"))["groups"]
    assert [(g["type"], g["error"], g["count"]) for g in groups] == [
        ("http", "HTTP 404", 30),
        ("http", "HTTP 410", 10),
    ]
    times = [run["finished_at"] for run in failed if run["error"] == "HTTP 404"]
    assert (groups[0]["first_at"], groups[0]["last_at"]) == (times[-1], times[0])

    middle = failed[20]["finished_at"]
    for query, count in (
        ({}, 41),
        ({"state": "retrying"}, 1),
        ({"state": "waiting"}, 1),
        ({"timer": "a-1"}, 1),
        ({"prefix": "a-1"}, 11),
        ({"tag": "tag-b"}, 10),
        ({"tag": "tag-b", "prefix": "a"}, 0),
        ({"target": groups[0]["target"]}, 31),
        ({"error": "HTTP 410"}, 10),
        ({"state": "failed", "since": middle}, sum(r["finished_at"] >= middle for r in failed)),
        ({"state": "failed", "until": middle}, sum(r["finished_at"] <= middle for r in failed)),
    ):
        assert len(await listed(outage, **query)) == count, query
    for body, field in ((None, ""), ({"tag": ""}, "tag"), ({"tga": "a"}, "tga"), ([], "")):
        assert (await outage("POST", "/api/runs/retry", body)).fault == (400, field)
    chosen = await outage.ok("POST", "/api/runs/retry?dry_run=true", {})
    for selection in (
        {"selection": "é"},
        {"selection": ""},
        {"selection": chosen["selection"], "tag": "a"},
    ):
        assert (await outage("POST", "/api/runs/retry", selection)).fault == (400, "selection")
    assert (await outage("POST", "/api/runs/retry", {"state": "running"})).fault == (400, "state")


@pytest.mark.parametrize("seconds", [30, 0], ids=["at once", "in the background"])
async def test_retrying_and_dismissing_many(outage, monkeypatch, seconds):
    monkeypatch.setattr(by_hand, "ANSWER_WITHIN_SECONDS", seconds)
    assert (await outage.ok("POST", "/api/runs/dismiss?dry_run=true", {}))["count"] == 40
    assert await outage.ok("POST", "/api/runs/dismiss", {"state": "retrying"}) == {"count": 1}
    assert await outage.ok("POST", "/api/runs/retry", {"tag": "tag-a"}) == {"count": 30}
    assert await outage.ok("POST", "/api/runs/dismiss", {"prefix": "b"}) == {"count": 10}
    await until_counts(outage, succeeded=30, dismissed=11, failed=0, waiting=0)
    assert [len(partner.requests) for partner in outage.partners.values()] == [60, 10, 1]
    states = [(await outage.get(f"/api/timers/{name}-0"))["state"] for name in "abc"]
    assert states == ["done", "failed", "failed"]
