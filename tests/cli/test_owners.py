"""`apply --prune NAME` owns its entries, and cancels nothing else."""

import json
from contextlib import closing

import pytest

from nsq_scheduler.client.api import Api
from nsq_scheduler.model.ordering.definition import MAX_TAGS

from .conftest import TOKEN, lines, timer


def printed(result):
    return [line.strip() for line in result.stdout.splitlines()]


def test_a_timer_that_merely_has_the_tag_is_listed_and_left(cli):
    cli("apply - --prune billing", stdin=lines(timer("old")))
    cli("start customer --every 1h --tag billing --publish out --text x")
    assert printed(cli("apply - --prune billing", stdin="[]")) == [
        "left     customer (it has the tag, but not this owner)",
        "pruned   old",
        "0 applied, 0 unchanged, 1 pruned, 1 left",
    ]
    assert cli.live() == ["customer"]


def test_the_first_apply_over_timers_without_owners_takes_those_in_its_files(cli, scheduler):
    entries = [timer("live"), timer("done", schedule={"after": "1s"}), timer("kept")]
    cli("apply -", stdin=lines(*(each | {"tags": ["app"]} for each in [*entries, timer("gone")])))
    cli("modify kept --tag mine")
    assert len(scheduler.advance("1m")) == 1
    due = cli.json("show live")["next_at"]
    entries[2] |= {"if_exists": "keep", "schedule": {"every": "2h"}}

    taken = 'owner: null -> "app"'
    assert printed(cli("apply - --prune app", stdin=lines(*entries))) == [
        *("taken    kept", taken, "applied  live", taken, "applied  done", taken),
        "left     gone (it has the tag, but not this owner)",
        "2 applied, 0 unchanged, 0 pruned, 1 taken, 1 left",
    ]
    assert cli.json("apply - --prune app", stdin=lines(*entries))["unchanged"] == 3
    kept = cli.json("show kept")
    assert (kept["schedule"], kept["tags"]) == ({"every": "1h"}, ["mine", "app"])
    assert (cli.json("show live")["next_at"], scheduler.advance("1m")) == (due, [])
    cli("apply - --prune app", stdin="[]")
    assert (cli.live(), cli.json("show done")["released"]) == (["gone"], True)


@pytest.mark.parametrize(("flags", "owner"), [("--prune b", "b"), ("", None)])
def test_another_owner_s_timer_is_a_fault_unless_it_is_adopted(cli, flags, owner):
    cli("apply - --prune a", stdin=lines(timer("report")))
    theirs = lines(timer("new"), timer("report", note="ours now"))
    refusal = cli(f"apply - {flags}", stdin=theirs, code=1).stderr
    assert "<stdin>:2: timer 'report': owner: the timer belongs to 'a'" in refusal
    assert (cli.live(), cli.json("show report")["note"]) == (["report"], None)

    adopted = cli(f"apply - {flags} --adopt", stdin=theirs).stdout
    assert f'owner: "a" -> {json.dumps(owner)}' in adopted
    assert cli.json("show report")["owner"] == owner


def test_the_owner_outlasts_an_edit_by_hand_and_a_backup_but_not_a_cancel(cli):
    cli("apply - --prune a", stdin=lines(timer("t")))
    cli("start t --every 2h --publish out --text y")
    backup = cli("export").stdout
    assert "owner" not in cli("export --definitions").stdout
    assert "belongs to 'a'" in cli("apply - --restore --prune b", stdin=backup, code=1).stderr
    cli("cancel t")
    assert cli.json("show t")["owner"] is None
    cli("apply - --restore", stdin=backup)
    assert cli.json("show t")["owner"] == "a"
    assert "Owner" in cli("show t").stdout


@pytest.mark.parametrize("edit", ["modify t", "start t --every 2h --publish out --text y"])
def test_a_timer_is_pruned_though_its_tags_were_replaced_by_hand(cli, edit):
    cli("apply - --prune a", stdin=lines(timer("t")))
    cli(f"{edit} --tag mine")
    assert cli.json("show t")["tags"] == ["mine", "a"]
    cli("apply - --prune a", stdin="[]")
    assert cli.live() == []


def send(scheduler, **command):
    with closing(Api(scheduler.url, TOKEN, 10)) as api:
        return api.commands([json.dumps(command).encode()], dict)[0]


@pytest.mark.parametrize(
    ("command", "tags"),
    [
        (timer("new", type="start"), ["a"]),
        (timer("new", type="start", if_exists="update", tags=["x"]), ["x", "a"]),
        (timer("old", type="start"), ["a"]),
        (timer("old", type="start", if_exists="update"), ["a"]),
        ({"type": "modify", "id": "old"}, ["mine", "a"]),
        ({"type": "modify", "id": "old", "tags": []}, ["a"]),
    ],
)
def test_a_timer_that_gets_its_owner_over_http_is_pruned(cli, scheduler, command, tags):
    cli("apply -", stdin=lines(timer("old", tags=["mine"])))
    assert send(scheduler, **command, owner="a")["timer"]["tags"] == tags
    assert send(scheduler, **command, owner="a")["timer"]["tags"] == tags
    assert cli.json("apply - --prune a", stdin="[]")["pruned"] == 1
    assert command["id"] not in cli.live()


def test_no_command_crowds_out_the_owner_s_tag(cli, scheduler):
    tags = [f"tag-{number}" for number in range(MAX_TAGS)]
    cli("apply - --prune a", stdin=lines(timer("t")))
    cli("apply -", stdin=lines(timer("full", tags=tags)))
    for command in ({"id": "t", "tags": tags}, {"id": "full", "owner": "a"}):
        assert send(scheduler, type="modify", **command)["error"]["field"] == "tags"
    assert send(scheduler, type="modify", id="t", tags=tags[1:])["timer"]["tags"][-1] == "a"
    cli("apply - --prune a", stdin="[]")
    assert cli.live() == ["full"]


def test_a_finished_timer_that_is_started_again_keeps_its_owner_unless_adopted(cli, scheduler):
    cli("apply - --prune a", stdin=lines(*(timer(name, schedule={"after": "1s"}) for name in "tu")))
    assert len(scheduler.advance("1m")) == 2
    cli("start t --every 2h --publish out --text y")
    cli("apply - --adopt", stdin=lines(timer("u")))
    assert [cli.json(f"show {name}")["owner"] for name in "tu"] == ["a", None]
    cli("apply - --prune a", stdin="[]")
    assert cli.live() == ["u"]
