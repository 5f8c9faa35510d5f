"""start, modify, cancel, pause, resume, trigger, list and show."""

import io
import subprocess
import sys

import pytest

from nsq_scheduler.cli.timers.action_flags import action_from
from tests.support.process import free_port

from .conftest import TOKEN

EXACT = '{"z": 1.10, "a": 123456789012345678901234567890, "e": 1e2}'


def test_a_timer_from_start_to_cancel(cli, scheduler):
    started = cli(
        "start report --cron '0 9 * * 1-5' --timezone europe/berlin --publish reports --message",
        EXACT,
    )
    assert started.stdout.startswith("Started report\n")
    assert "Europe/Berlin" in started.stdout

    assert cli("pause report").stdout == "Paused report\n"
    assert cli("pause report").stdout == "No change to report\n"
    cli("trigger report")
    assert [fire.body for fire in scheduler.advance()] == [EXACT.encode()]
    assert "Next:" in cli("resume report").stdout

    table = cli("list").stdout.splitlines()
    assert table[0].split() == ["ID", "STATE", "NEXT", "RUNS", "SCHEDULE", "ACTION"]
    assert "cron 0 9 * * 1-5 Europe/Berlin  publish reports" in table[1]
    shown = cli("show report").stdout
    assert EXACT in shown and "succeeded" in shown
    assert EXACT.replace(" ", "") in "".join(cli("show report --json").stdout.split())

    cli("cancel report")
    assert "is cancelled" in cli("trigger report", code=1).stderr


def test_a_rule_keeps_its_time_of_day_in_another_zone(cli):
    rule = "DTSTART;TZID=America/Chicago:20370303T090000 RRULE:FREQ=WEEKLY EXDATE:20370303T090000"
    cli("start rule --publish out --text x --rrule", rule)
    moved = cli.json("modify rule --timezone Europe/Berlin")["timer"]
    assert moved["next_at"] == "2037-03-10T08:00:00.000Z"


def test_a_flag_replaces_a_header_in_any_case_and_a_variable_only_in_its_own():
    flags = {"headers": [("x-key", "new")], "env": [("http_proxy", "new")]}
    stored = {"headers": {"X-Key": "old"}, "env": {"HTTP_PROXY": "old", "http_proxy": "old"}}
    assert action_from(flags, stored) == {
        "headers": {"x-key": "new"},
        "env": {"HTTP_PROXY": "old", "http_proxy": "new"},
    }


def test_modify_changes_only_what_is_named(cli):
    cli(
        "start hook --cron '0 9 * * *' --timezone Asia/Tokyo --holidays JP --attempts 3",
        *("--http", "http://127.0.0.1:9/a", "--header", "X-Key: secret", "--message", EXACT),
    )
    cli("modify hook --cron '0 10 * * *' --http http://127.0.0.1:9/b --header X-More:2")
    exported = cli("export").stdout
    assert EXACT in exported
    assert '{"X-Key":"secret","X-More":"2"}' in exported
    timer = cli.json("show hook")
    assert timer["schedule"] == {
        "cron": "0 10 * * *",
        "timezone": "Asia/Tokyo",
        "business_days": {"holidays": "JP"},
    }
    assert (timer["action"]["url"][-2:], timer["action"]["retry"]) == ("/b", {"attempts": 3})

    timer = cli.json("modify hook --at '2090-01-01 09:00' --publish out --text hi")["timer"]
    assert timer["next_at"] == "2090-01-01T00:00:00.000Z"
    assert timer["action"] == {"type": "publish", "topic": "out", "text": "hi"}
    assert cli.json("modify hook --replace --every 1h")["timer"]["schedule"] == {"every": "1h"}


def test_tags_and_filters(cli, scheduler):
    for name in ("a/1", "a/é", "b"):
        cli(f"start {name} --after 1h --publish out --text x --tag {name[0]}")
    assert [timer["id"] for timer in cli.json("list --prefix a/é")] == ["a/é"]
    assert "first 2" in cli("list --limit 2").stderr
    assert cli.json("show a/é")["tags"] == ["a"]
    cli("cancel --tag a")
    assert [fire.id for fire in scheduler.advance("1h")] == ["b"]
    assert cli.json("list --state paused") == []


def test_list_by_when_they_fire(cli):
    for name, schedule in (("soon", "--after 1h"), ("late", "--after 30h"), ("each", "--every 9h")):
        cli(f"start {name} {schedule} --publish out --text x")
    assert [t["id"] for t in cli.json("list --due-until 10h")] == ["soon", "each"]
    assert [t["id"] for t in cli.json("list --due-since 25h --due-until 2d")] == ["late", "each"]


def test_a_resume_by_tag_names_the_other_pauses_first(cli):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    for name in "ab":
        cli(f"start {name} --every 1h --publish out --text x --tag t")
    cli("pause a --by kim --reason disputed")
    cli("pause --tag t")
    asked = cli("resume --tag t", stdin=Terminal(b"n\n"), code=1).stderr
    assert "1 timer" in asked and "by kim: disputed" in asked
    assert len(cli.json("list --tag t --state paused")) == 2
    cli("resume --tag t", stdin=Terminal(b"y\n"))
    cli("pause b")
    assert "b, paused" in cli("resume --tag t").stderr
    assert cli.json("list --tag t --state paused") == []


def test_show_tells_why_a_run_failed(cli, scheduler):
    cli(f"start hook --after 1s --attempts 1 --http {scheduler.url}/api/timers")
    scheduler.advance("1s")
    shown = cli("show hook").stdout
    assert "HTTP 401" in shown
    assert "Bearer" in shown.partition("Output of the run")[2]


def test_users_text_stays_text(shared_cli):
    name = "[bold]x\x1b[2J\n"
    for result in (
        shared_cli("start --after 1h --publish out --text x", name),
        shared_cli("list --prefix [bold"),
        shared_cli("show", name),
    ):
        assert r"[bold]x\x1b[2J\n" in result.stdout


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("start x --publish out --text x", 2, "say when"),
        ("start x --after 1s", 2, "say what to do"),
        ("start x --after 1s --every 1s --publish o --text x", 2, "--after and --every"),
        ("start x --after 1s --publish o --message {kind:1}", 2, "single quotes"),
        ("start x --after 1s --publish o --message @/missing", 2, "cannot read /missing"),
        ("start x --after 30 --publish o --text x", 1, "schedule.after: '30' has no unit"),
        ("start x --at 1900000000 --publish o --text x", 1, "is it in seconds?"),
        ("start x --after 1s --publish 'a b' --text x", 1, "action.topic"),
        ("start \udcff --after 1s --publish o --text x", 1, "not UTF-8"),
        ("cancel", 2, "either an ID or --tag"),
        ("cancel nothing", 1, "'nothing' does not exist"),
        ("show nothing", 1, "no timer 'nothing'"),
        ("list --url ftp://x", 2, "SCHEDULER_URL"),
        ("lsit", 2, "Did you mean 'list'?"),
    ],
)
def test_mistakes_get_a_cause(shared_cli, line, code, words):
    assert words in shared_cli(line, code=code).stderr


def test_a_wrong_token_and_an_absent_daemon(shared_cli):
    assert "API_TOKEN: the token is wrong" in shared_cli("list", code=2, API_TOKEN="no").stderr
    assert "API_TOKEN: not set, and http" in shared_cli("list", code=2, API_TOKEN="").stderr
    url = f"http://127.0.0.1:{free_port()}"
    assert f"{url}: Connection refused" in shared_cli("list --url", url, code=1).stderr


def test_the_shell_completes_ids(shared_cli):
    shared_cli("start nightly --every 1d --publish out --text x")
    words = {"COMP_WORDS": "main show nig", "COMP_CWORD": "2"}
    assert shared_cli("", _MAIN_COMPLETE="bash_complete", **words).stdout == "plain,nightly\n"


def test_list_loads_none_of_the_daemon(shared_cli):
    shared_cli("start listed --every 1d --publish out --text x")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "nsq_scheduler", "list"],
        env={**shared_cli.environment, "API_TOKEN": TOKEN},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "listed" in result.stdout
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "msgspec" in loaded
    assert not loaded & {"pydantic", "sqlalchemy", "tornado", "structlog", "aiohttp"}


def test_a_note_tags_and_a_tag_that_no_timer_has(cli):
    cli("start t --every 1h --publish out --text x --note Hello --tag a --by me --reason test")
    assert (
        cli.json("start t --every 1h --publish out --text x --paused")["timer"]["state"] == "paused"
    )
    timer = cli.json("modify t --note Bye --tag b --tag c")["timer"]
    assert (timer["note"], timer["tags"]) == ("Bye", ["b", "c"])
    assert "Bye" in cli("show t").stdout
    assert "no timer has the tag 'a'" in cli("cancel --tag a", code=1).stderr
    timer = cli.json("modify t --note '' --tag ''")["timer"]
    assert (timer["note"], timer["tags"]) == (None, [])
