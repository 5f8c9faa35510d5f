"""Each kind of fault once."""

import pytest
from msgspec.structs import replace

from . import checker
from .record import Command
from .rig import Rig
from .run import run


@pytest.mark.own_mariadb
@pytest.mark.timeout(300)
def test_a_short_run_passes_and_a_wronged_record_of_it_does_not(tmp_path):
    with Rig(tmp_path) as rig:
        rig.start()
        record = run(rig, seed=1, faults=12, timers=3000, longest=1.5)
        assert not any("Traceback" in daemon.log for daemon in rig.daemons)
    counts = checker.check(record)
    assert checker.passed(counts), counts
    assert len({fault.kind for fault in record.faults}) == 11 + rig.bus_is_durable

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
