import json

import pytest

from nsq_scheduler.model.runs.run import CUT_MARK
from tests.support.waiting import until

from .team import NOW, is_running, pids_in


def test_arguments_stay_text_and_the_message_is_stdin(team, script):
    args = ["a b", "$(touch pwned); `id`", "*", "", "é", 7]
    run = team.run(script('printf "[%s]" "$@"; cat >&2') | {"args": args, "message": {"n": 1}})
    assert run["state"] == "succeeded"
    assert run["output"] == "".join(f"[{arg}]" for arg in args) + json.dumps({"n": 1})


def test_a_script_gets_the_facts_of_its_fire_and_no_settings(team, script):
    run = team.run(script("env"))
    seen = dict(line.split("=", 1) for line in run["output"].splitlines())
    facts = [seen.pop(name) for name in ("TIMER_ID", "TIMER_FIRE_ID", "TIMER_DUE_AT")]
    assert facts == [run["timer_id"], run["fire_id"], run["due_at"]]
    assert {name for name in seen if not name.startswith("LC_")} <= {"PATH", "PWD", "SHLVL", "_"}


def test_a_script_gets_its_own_variables_and_directory(team, script, tmp_path):
    action = script('pwd; echo "$MODE $KEY"') | {"env": {"MODE": "full", "KEY": "a long secret"}}
    assert (
        team.run(action | {"cwd": str(tmp_path)})["output"] == f"{tmp_path}\nfull a long secret\n"
    )
    assert team.run(action | {"cwd": str(tmp_path / "gone")})["error"].startswith("cannot start in")


@pytest.mark.parametrize(
    ("body", "error"),
    [("echo why >&2; exit 3", "exit status 3"), ("echo why; kill -9 $$", "ended by signal 9")],
)
def test_a_failure_keeps_its_cause_and_output(team, script, body, error):
    run = team.run(script(body))
    assert (run["state"], run["attempts"], run["output"]) == ("failed", 1, "why\n")
    assert run["error"].startswith(error)


def test_an_unknown_script_is_refused_with_the_nearest_name(team):
    error = team.refusal({"type": "script", "name": "wher"})
    assert error["field"] == "action.name"
    assert "did you mean 'where'" in error["message"]


def test_a_file_that_is_not_executable_is_no_script(team, home):
    (home / "a" / "notes").write_text("#!/bin/sh\n")
    assert team.refusal({"type": "script", "name": "notes"})["field"] == "action.name"


def test_a_script_saved_with_windows_line_endings_fails_with_a_hint(team, home, script):
    action = script("true")
    for node in "ab":
        (home / node / action["name"]).write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    assert "#! line" in team.run(action)["error"]


def test_an_id_that_no_environment_can_hold_fails_clearly(team):
    run = team.run({"type": "script", "name": "where"}, id="nul\0", schedule=NOW)
    assert "NUL" in run["error"]


def test_an_unread_message_and_a_child_on_the_pipe_hold_nothing_up(team, script):
    run = team.run(script("sleep 600 & echo $!") | {"message": "x" * 500_000})
    assert run["state"] == "succeeded"
    until(lambda: not is_running(int(run["output"])))


def test_a_timeout_ends_the_whole_group_even_if_it_ignores_sigterm(team, script, tmp_path):
    action = script('trap "" TERM; sleep 600 & echo $$ $! > "$1"; echo busy; exec >&- 2>&-; wait')
    run = team.run(action | {"args": [str(tmp_path / "pids")], "timeout": 500})
    assert (run["error"], run["output"]) == ("timed out after 500ms", "busy\n")
    until(lambda: not any(map(is_running, pids_in(tmp_path / "pids"))))


def test_a_flood_of_output_keeps_only_its_end(team, script):
    before = [daemon.rss(peak=True) for daemon in team.daemons]
    finite = team.run(script("head -c 200000000 /dev/zero; printf 'the end\\377'"))
    endless = team.run(script("yes") | {"timeout": 300})

    assert finite["output"].endswith("\0the end\ufffd")
    assert all(len(run["output"].removeprefix(CUT_MARK)) <= 4096 for run in (finite, endless))
    assert endless["output"].startswith(CUT_MARK)
    assert endless["error"] == "timed out after 300ms"
    assert all(d.rss(peak=True) - b < 20e6 for d, b in zip(team.daemons, before, strict=True))
