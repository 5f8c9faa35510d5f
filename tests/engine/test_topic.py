"""The consumer of the scheduler's topic."""

import json

from nsq_scheduler.engine.cluster.clocks import Clocks
from nsq_scheduler.settings import Settings
from tests.support.nsq import mpub
from tests.support.waiting import until

from .conftest import start


def test_a_bug_while_parsing_loses_no_command(scheduler, monkeypatch):
    real, calls = Clocks.correction_ns, []

    async def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise RuntimeError("a bug")
        return await real(*arguments)

    monkeypatch.setattr(Clocks, "correction_ns", fail_once)
    command = json.dumps(start("a", {"after": "1h"})).encode()
    mpub(scheduler.nsqd_address, Settings().scheduler_topic, [command])
    until(lambda: [timer.id for timer in scheduler.client.timers()] == ["a"], 10)
