"""The quicker kinds of fault, once each."""

import pytest
from msgspec.structs import replace

from . import checker
from .record import Command
from .rig import Rig
from .run import run

KINDS = ["kill", "freeze", "terminate", "kill database", "pause channel", "cut off from every nsqd"]
KINDS += [f"{harm} {part}" for harm in ("cut", "stall", "slow") for part in ("database", "bus")]
TABLE_KINDS = [
    "kill a sender in a transaction",
    "kill daemons that hold rows",
    "kill database in transactions",
]
NEED_REAL_NSQD = ["restart nsqd"]


@pytest.mark.own_mariadb
@pytest.mark.timeout(300)
def test_a_short_run_passes_and_a_wronged_record_of_it_does_not(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start()
        kinds = KINDS + NEED_REAL_NSQD * rig.bus_is_durable
        record = run(rig, seed=1, faults=len(kinds), timers=3000, longest=1.5, only=kinds)
        assert not any("Traceback" in daemon.log for daemon in rig.daemons)
    counts = checker.check(record)
    assert checker.passed(counts), counts
    assert {fault.kind for fault in record.faults} == set(kinds)

    plain = [
        t for t in record.timers if len(t.fires) == 1 and not (t.modify or t.cancel or t.pause)
    ]
    lost, early, cancelled, twice = plain[:4]
    lost.fires.clear()
    early.fires[0].published = early.times[0] - 1
    cancelled.cancel = Command(cancelled.start.accepted, cancelled.times[0] - 1)
    twice.fires.append(replace(twice.fires[0], fire_id="another"))
    wrongs = (checker.LOST, checker.EARLY, checker.CANCELLED, checker.CHANGED_ID)
    assert checker.check(record) - counts == dict.fromkeys(wrongs, 1)


@pytest.mark.own_mariadb
@pytest.mark.timeout(300)
def test_a_command_table_loses_nothing_whoever_is_killed(tmp_path):
    with Rig(tmp_path, table=True) as rig:
        rig.start()
        record = run(rig, seed=1, faults=3, timers=1000, longest=1.5, only=TABLE_KINDS)
        assert not any("Traceback" in daemon.log for daemon in rig.daemons)
    counts = checker.check(record)
    assert checker.passed(counts), counts
