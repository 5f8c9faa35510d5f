"""apply."""

import json
import re
from pathlib import Path

import pytest

from tests.support.waiting import until

from .conftest import lines, timer


def test_apply_is_safe_to_repeat_and_prunes_only_its_own(cli):
    cli("apply - --prune app", stdin=lines(timer("a"), timer("b")))
    cli("apply -", stdin=lines(timer("other")))
    before = cli.json("show a")
    file = lines(timer("a", tags=["app"]), timer("c"))
    outcome = {"dry_run": True, "applied": 1, "unchanged": 1, "expired": 0, "pruned": 1}
    outcome["timers"] = [
        {"outcome": "applied", "id": "c", "changes": {}},
        {"outcome": "pruned", "id": "b", "changes": {}},
    ]

    assert cli.json("apply - --prune app --dry-run", stdin=file) == outcome
    assert cli.live() == ["a", "b", "other"]
    assert cli("apply - --prune app", stdin=file).stdout.splitlines() == [
        "applied  c (new)",
        "pruned   b",
        "1 applied, 1 unchanged, 1 pruned",
    ]
    assert cli.live() == ["a", "c", "other"]
    assert cli.json("apply - --prune app", stdin=file)["unchanged"] == 2
    assert cli.json("show a") == before

    cli("apply - --prune app", stdin="\n", code=1)
    cli("apply - --prune ''", stdin="[]", code=2)
    assert "no timer has the tag 'ap'" in cli("apply - --prune ap", stdin="[]", code=1).stderr
    assert "none is pruned" in cli("apply - --prune ap --adopt --dry-run", stdin=file).stderr
    assert cli.json("apply - --prune app", stdin="[]")["pruned"] == 2


def test_a_fault_anywhere_changes_nothing(cli, tmp_path):
    cli("apply -", stdin=lines(timer("old", tags=["app"])))
    file = tmp_path / "timers.jsonl"
    good = lines(*(timer(f"t{number}") for number in range(1500)))
    bad = lines(timer("x", schedule={"evry": "1h"}), timer("t7"), timer("y", type="cancel"))
    file.write_text(good + bad + '{"id": "z",\n' + lines({"schedule": {}}))

    errors = cli("apply --prune app", file, code=1).stderr.replace(str(file), "F").splitlines()
    assert errors == [
        "F:1501: timer 'x': schedule.evry: unknown field 'evry'; did you mean 'every'?",
        "F:1502: id: 't7' is also on line 8",
        "F:1503: type: apply takes only start commands",
        "F:1504: not valid JSON at column 12: it ends too soon",
        "F:1505: id: is required here, or each apply would make another timer",
        "Error: 5 faults; nothing was changed",
    ]
    assert cli.live() == ["old"]


@pytest.fixture
def scheduler_start():
    return "2037-03-01T00:00Z"


@pytest.fixture
def apply(cli):
    """Applies one timer `t`, and returns the lines that say what became of it."""

    def apply(flags="", **fields):
        printed = cli(f"apply - {flags}", stdin=lines(timer("t", **fields))).stdout
        return [line.strip() for line in printed.splitlines()[:-1]]

    return apply


def shown(cli, *fields):
    return tuple(map(cli.json("show t").get, fields))


def test_only_what_differs_changes(apply, cli, scheduler):
    apply(schedule={"after": "1h"})
    [due] = shown(cli, "next_at")
    scheduler.advance("10m")
    assert apply(schedule={"after": "60m"}) == []
    action = {"type": "publish", "topic": "new", "message": {"a": 1.5}}
    assert apply(schedule={"after": "1h"}, action=action, note="Hi", tags=["x"], notify="n") == [
        "applied  t",
        'action.topic: "out" -> "new"',
        'action.text: "x" -> null',
        'tags: [] -> ["x"]',
        'notify: null -> "n"',
        'note: null -> "Hi"',
        'action.message: null -> {"a": 1.5}',
    ]
    assert shown(cli, "next_at", "note") == (due, "Hi")
    assert scheduler.published("n") == []
    apply(schedule={"after": "1h"})
    assert shown(cli, "next_at", "note", "notify", "tags") == (due, None, None, [])
    assert apply(schedule={"after": "2h"}, if_exists="keep") == []
    assert len(scheduler.advance("1h")) == 1
    assert apply(schedule={"after": "1h"}) == []


def test_a_pause_stays_unless_the_entry_gives_one(apply, cli):
    apply()
    assert apply(paused=True) == ["applied  t", "paused: false -> true"]
    assert apply(schedule={"cron": "0 9 * * *"})[1:3] == [
        'schedule.every: "1h" -> null',
        'schedule.cron: null -> "0 9 * * *"',
    ]
    assert shown(cli, "state") == ("paused",)
    apply(schedule={"cron": "0 9 * * *"}, paused=False)
    assert shown(cli, "state") == ("scheduled",)


def test_an_edit_that_fires_again_on_the_same_day_says_so(apply, cli, scheduler):
    again = "That is the day of its last fire, so it fires again that day."
    apply(schedule={"cron": "0 6 1 * *"})
    assert len(scheduler.advance("6h30m")) == 1
    assert apply("--dry-run", schedule={"cron": "0 7 1 * *"})[2:] == [
        'next_at: "2037-04-01T06:00:00.000Z" -> "2037-03-01T07:00:00.000Z"',
        again,
    ]
    assert again not in apply("--dry-run", schedule={"cron": "0 5 1 * *"})
    printed = cli("modify t --cron '0 7 1 * *'").stdout
    assert "Next: 2037-03-01 07:00:00Z" in printed
    assert again in printed
    assert again not in cli("modify t --cron '0 7 2 * *'").stdout


def test_an_edit_of_an_option_moves_no_time(apply, cli, scheduler):
    apply(schedule={"after": "1h"})
    due = shown(cli, "next_at")
    scheduler.advance("10m")
    assert apply(schedule={"after": "1h", "jitter": "1s"})[1:] == ['schedule.jitter: null -> "1s"']
    cli("modify t --max-wait 2h")
    assert shown(cli, "next_at", "schedule") == (
        *due,
        {"after": "1h", "jitter": "1s", "max_wait": "2h"},
    )
    assert len(scheduler.advance("1h")) == 1
    assert apply(schedule={"after": "1h", "jitter": "2s"}) == []


def test_a_new_zone_keeps_the_wall_times(apply, cli):
    rule = {"rrule": "FREQ=DAILY", "start_at": "2037-03-02T09:00Z"}
    apply(schedule=rule)
    apply(schedule=rule | {"timezone": "America/New_York"})
    assert shown(cli, "next_at") == ("2037-03-02T14:00:00.000Z",)
    assert apply(schedule=rule | {"timezone": "America/New_York"}) == []
    apply(schedule={"at": "2037-03-02T09:00Z"})
    cli("modify t --timezone Europe/Berlin")
    assert shown(cli, "next_at") == ("2037-03-02T08:00:00.000Z",)


def test_a_one_shot_that_is_sent_with_keep_at_every_deploy_fires_once(cli, scheduler):
    deploy = "start t --at 2037-03-02T09:00Z --if-exists keep --publish out --text x"
    cli(deploy)
    assert len(scheduler.advance("2d")) == 1
    assert "No change" in cli(deploy).stdout
    scheduler.advance("9d")
    until(lambda: scheduler.advance("1h") or not cli.json("list"))
    assert cli.json(deploy)["status"] == "expired"
    assert "may have fired" in cli(deploy).stdout
    assert (scheduler.advance("1h"), cli.json("list")) == ([], [])


def test_a_plan_keeps_its_run_count(apply, cli, scheduler):
    def plan(hour, runs=3):
        return apply(schedule={"cron": f"0 {hour} * * *", "max_runs": runs})

    plan(6)
    scheduler.advance("1d")
    plan(7)
    assert len(scheduler.advance("5d")) == 2
    assert plan(8) == ["expired  t"]
    assert scheduler.advance("30d") == []
    assert plan(8, runs=4)[-1] == 'state: "done" -> "scheduled"'
    assert len(scheduler.advance("5d")) == 1
    cli("cancel t")
    plan(8, runs=4)
    assert shown(cli, "state", "runs") == ("scheduled", 0)


@pytest.mark.parametrize(
    "schedule", [{"at": "2037-03-02T09:00Z"}, {"cron": "0 9 2 * *", "end_at": "2037-03-20T00:00Z"}]
)
def test_what_is_over_does_not_fire_again_or_block_the_file(apply, cli, scheduler, schedule):
    apply(schedule=schedule)
    assert len(scheduler.advance("2d")) == 1
    assert apply(schedule=schedule) == []
    scheduler.advance("8d")
    until(lambda: scheduler.advance("1h") or not cli.json("list"))
    outcome = cli.json("apply -", stdin=lines(timer("t", schedule=schedule), timer("other")))
    assert (outcome["expired"], outcome["applied"]) == (1, 1)
    assert cli.live() == ["other"]


@pytest.mark.parametrize("schedule", [{"after": "1h"}, {"every": "1h", "max_runs": 1}])
def test_a_one_shot_without_a_date_is_remembered_until_cancelled(apply, cli, scheduler, schedule):
    apply(schedule=schedule)
    cli("start plain --after 2h --publish out --text x")
    assert len(scheduler.advance("9d")) == 2
    until(lambda: scheduler.advance("1h") or len(cli.json("list")) == 1)
    assert apply(schedule=schedule) == []
    cli("cancel t")
    assert apply(schedule=schedule)[-1] == 'state: "done" -> "scheduled"'
    assert len(scheduler.advance("1h")) == 1
    cli("cancel t")
    scheduler.advance("9d")
    until(lambda: scheduler.advance("1h") or not cli.json("list"))


def test_a_time_that_is_moved_into_the_past_fires_neither_then_nor_now(apply, scheduler):
    apply(schedule={"at": "2037-03-02T09:00Z"})
    assert apply(schedule={"at": "2036-03-02T09:00Z"})[-1] == 'state: "scheduled" -> "cancelled"'
    assert scheduler.advance("2d") == []
    assert apply(schedule={"at": "2036-03-02T09:00Z"}) == ["expired  t"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"schedule": {"every": "1h", "wed": None}}, "schedule.wed: unknown field"),
        (
            {"action": {"type": "publish", "topic": "a", "text": "a", "x": None}},
            "action.x: unknown",
        ),
        ({"if_version": "old"}, "if_version: the timer has changed"),
        ({"owner": "me"}, "owner: is not for an entry"),
        (
            {"action": {"type": "publish", "topic": "a", "message": {"key": "${TOKEN}"}}},
            "action.message: ${TOKEN} is not read here",
        ),
        ({"colour": None}, "colour: unknown field"),
        ({"if_exists": "skip"}, "if_exists: should be one of"),
        ({"action": {"type": "http", "url": "https://a.example/${UNSET}"}}, "UNSET is not set"),
        ({"action": {"type": "http", "url": "https://a.example/${A:-b}"}}, "write a variable as"),
        (
            {"schedule": {"at": "2037-03-07T09:00Z", "business_days": {"roll": "skip"}}},
            "never fire",
        ),
    ],
)
def test_faults(shared_cli, fields, words):
    assert words in shared_cli("apply -", stdin=lines(timer("t", **fields)), code=1).stderr


def test_secrets_come_from_the_environment_and_are_never_shown(cli):
    action = {"type": "http", "url": "https://a.example/${HOOK}", "message": "$${HOOK}"}
    file = lines(timer("t", action=action | {"headers": {"Authorization": "Bearer ${KEY}"}}))
    cli("apply -", stdin=file, HOOK="old-hook", KEY='old"key')
    stored = json.loads(cli("export").stdout)["action"]
    assert (stored["url"], stored["message"]) == ("https://a.example/old-hook", "${HOOK}")
    assert stored["headers"] == {"Authorization": 'Bearer old"key'}

    rotated = {"stdin": file, "HOOK": "new-hook", "KEY": "new-key"}
    assert [line.strip() for line in cli("apply - --dry-run", **rotated).stdout.splitlines()][
        :3
    ] == [
        "applied  t",
        'action.url: "***" -> "https://a.example/${HOOK}"',
        "action.headers.Authorization: changed (secret)",
    ]
    assert not re.search("hook|key", cli("apply - --dry-run --json", **rotated).output)
    assert "KEY is not set, or is empty" in cli("apply -", code=1, **rotated | {"KEY": ""}).stderr
    refused = lines(timer("t", action={"type": "http", "url": "http://${HOOK}/"}))
    assert "169.254" not in cli("apply -", stdin=refused, code=1, HOOK="169.254.0.9").stderr


def test_files_and_folders(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a/one.yaml": "a", "a/deep/two.JSON": "b", "c.txt": "c", "a/.old/x.yaml": "a"}
    for name, timer_id in (files | {"a/README.md": "d"}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(lines(timer(timer_id)))
    cli("apply a c.txt a/one.yaml --prune app")
    assert cli.live() == ["a", "b", "c"]
    twice = cli("apply a a/.old", code=1).stderr
    assert "a/.old/x.yaml:1: id: 'a' is also on line 1 of a/one.yaml" in twice
    Path("empty").mkdir()
    assert "empty has no file" in cli("apply a empty --prune app", code=1).stderr
    assert cli.live() == ["a", "b", "c"]


def test_the_manual_s_file_applies(cli):
    manual = (Path(__file__).parents[2] / "docs/files.md").read_text()
    cli("apply -", stdin=manual.partition("```yaml\n")[2].partition("```")[0])
    assert cli.live() == ["invoices", "report"]


def test_prune_lets_go_of_finished_timers(cli, scheduler):
    once = lines(timer("a", schedule={"after": "1s"}))
    cli("apply - --prune app", stdin=once)
    assert len(scheduler.advance("1m")) == 1
    cli("apply - --prune app", stdin="[]")
    assert cli.json("apply - --prune app", stdin=once)["applied"] == 1
    assert len(scheduler.advance("1m")) == 1
