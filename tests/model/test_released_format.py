"""Stored structs are arrays, so a field that moves would silently be read as another."""

import msgspec
import pytest

from nsq_scheduler.model.ordering.definition import Definition, OwedSpan
from nsq_scheduler.model.ordering.instruction import Author, Instruction
from nsq_scheduler.model.ordering.journal import Journal
from nsq_scheduler.model.ordering.stamp import Stamp
from nsq_scheduler.model.runs.run import Attempt, Job
from nsq_scheduler.model.timers.history import Commanded, Fired, History, Missed
from nsq_scheduler.model.timers.timer import Progress, Workload
from nsq_scheduler.model.timers.triggers import PendingTrigger, Triggers
from nsq_scheduler.schedules.terms import Terms

FORMAT_1 = {
    OwedSpan: "schedule first_at counts",
    Definition: (
        "stamp schedule action payload first_at tags notify note paused ending"
        " ended_at planned_by began_by created_by resumed_at owed restored_runs"
        " released"
    ),
    Commanded: "at kind author changed tag",
    Fired: "at due_at has_run trigger",
    Missed: "at since until count why",
    History: "commands fires commands_filed fires_filed",
    Author: "via by reason token",
    Instruction: (
        "stamp kind action payload schedule tags notify note paused next_at runs tag ran_out author"
    ),
    Journal: "recent changes updated_at base folded_to folded dropped_runs floor",
    Attempt: "node started_at finished_at error output",
    Job: "fire action route generation payload_digest forgiven trying_since history",
    Stamp: "order received_ns source position",
    Progress: (
        "next_at runs last_due last_fired_at missed passed deferred_until error declared_once"
    ),
    Workload: "busy generation last_success_at failures has_failed_runs called_off_before",
    PendingTrigger: "stamp times author span",
    Triggers: "waiting fired floor keys",
    Terms: (
        "after at every cron timezone start_at end_at max_runs jitter misfire grace"
        " short_months calendar rrule"
    ),
}


@pytest.mark.parametrize("struct", FORMAT_1)
def test_the_fields_of_format_1_keep_their_places_and_later_ones_have_defaults(struct):
    released = FORMAT_1[struct].split()
    fields = msgspec.structs.fields(struct)
    assert [field.name for field in fields[: len(released)]] == released
    assert not any(field.required for field in fields[len(released) :])
