"""Commands over HTTP wait for the check that no other scheduler has the topic."""

import asyncio

import pytest

from nsq_scheduler.engine.cluster import admission
from nsq_scheduler.errors import Misconfigured
from tests.support.process import free_port
from tests.support.waiting import until_async


async def test_a_node_that_is_refused_takes_none(start_api, tmp_path, monkeypatch):
    await start_api()
    monkeypatch.setattr(admission, "DECIDE_AFTER_SECONDS", 0.3)
    mistaken = await start_api(wait=False, sql_url=f"sqlite:///{tmp_path}/other.db")
    await until_async(lambda: not mistaken.engine.store.problem)
    for answer in await asyncio.gather(
        mistaken("PUT", "/api/timers/b", mistaken.definition()),
        mistaken("POST", "/api/commands", {"type": "cancel", "id": "a"}),
    ):
        assert (answer.status, b"another scheduler" in answer.body) == (503, True)
    with pytest.raises(Misconfigured):
        await mistaken.engine.watch()


async def test_a_node_that_starts_without_the_bus_takes_them(start_api, monkeypatch):
    monkeypatch.setattr(admission, "CONNECT_WAIT_SECONDS", 0.1)
    nowhere = f"127.0.0.1:{free_port()}"
    api = await start_api(wait=False, nsqd_tcp_addresses=nowhere, nsqd_http_addresses=nowhere)
    await until_async(lambda: not api.engine.store.problem)
    assert await api.apply(api.start("a")) == ["applied"]
