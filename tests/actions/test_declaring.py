"""What TASK_MODULES finds, and what a task is called with."""

import sys

import pytest

from nsq_scheduler import task
from nsq_scheduler.client import Rejected, after, script
from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.tasks import find_hooks, find_tasks
from nsq_scheduler.testing.scheduler import Scheduler

HEAD = "from nsq_scheduler import on, shell, task\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes the modules of the package `app`."""

    def write(**sources):
        for name, source in sources.items():
            file = tmp_path / "app" / f"{name}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(HEAD + source)

    monkeypatch.syspath_prepend(tmp_path)
    yield write
    for name in [name for name in sys.modules if name.partition(".")[0] == "app"]:
        del sys.modules[name]


def test_a_package_is_searched_whole_but_for_its_programs_and_tests(write):
    write(
        __init__="import app.loose.jobs",
        billing="@task('charge')\ndef f(): ...\n@on('task:failure')\ndef g(event): ...",
        again="from .billing import f, g",
        loop="for n in 'ab':\n    task(n)(lambda: 0)",
        methods="class C:\n    @staticmethod\n    @task('static')\n    def f(): ...",
        __main__="raise SystemExit",
        test_billing="raise SystemExit",
        **{"deep/__init__": "", "deep/er": "@task('deep')\ndef f(): ..."},
        **{"loose/jobs": "@task('loose')\ndef f(): ..."},
    )
    assert set(find_tasks(["app", "app.billing"])) == {
        "a",
        "b",
        "charge",
        "deep",
        "loose",
        "static",
    }
    assert len(find_hooks(["app", "app.billing"])) == 1
    assert list(find_tasks(["app.again"])) == ["charge"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import nothing_such", "cannot import app.billing: ModuleNotFound"),
        ("task('x')(lambda: 0); task('x')(lambda: 1)", "two tasks are named 'x'"),
        ("task('x')(lambda a, b, c: 0)", r"a task takes .* not \(a, b, c\)"),
        ("task('x')(lambda a, *, b: 0)", "a task takes"),
        ("task('x')(lambda fire, message: 0)", "message before fire"),
        ("task('x', timeout='1s')(lambda: 0)", "give a schedule"),
        ("shell('x', 'true'); task('x')(lambda: 0)", "two tasks are named 'x'"),
        ("shell('pg_dump shop > /backup', '')", "without a slash"),
    ],
)
def test_a_fault_in_a_module_is_named(write, source, words):
    write(__init__="", billing=source)
    with pytest.raises(Misconfigured, match=words):
        find_tasks(["app"])


@pytest.mark.parametrize(
    ("function", "message", "expected"),
    [
        (lambda customer, amount=5: (customer, amount), 7, (7, 5)),
        (lambda days=30: days, None, 30),
        (lambda days=30: days, 0, 0),
        (lambda message: message, None, None),
        (lambda m, f: (m, f), 7, (7, "fire")),
        (lambda m=1, fire=None: (m, fire), None, (1, "fire")),
        (lambda m, amount=5, *, fire: (m, amount, fire), 7, (7, 5, "fire")),
        (lambda fire: fire, 7, "fire"),
        (lambda *given: given, 7, (7, "fire")),
    ],
)
def test_a_default_is_not_overwritten(function, message, expected):
    [declared] = task("t")(function).__nsq_scheduler__
    assert declared.call(message, "fire") == expected


def test_a_shell_line_runs_as_a_script_does(write, tmp_path, monkeypatch):
    monkeypatch.setenv("SQL_PASSWORD", "hunter2")
    monkeypatch.chdir(tmp_path)
    write(
        __init__="""
shell("backup", 'echo "$TIMER_ID$SQL_PASSWORD" | tr a-z A-Z > out', schedule={"every": "1h"})
shell("broken", "false | cat")
shell("echo", 'printf %s "$1" > echoed')
"""
    )
    with Scheduler({"task_modules": "app"}) as scheduler:
        client = scheduler.client
        client.start("broken", after("1m"), script("broken"))
        client.start("echo", after("1m"), script("echo", ["$(touch owned); x"]))
        with pytest.raises(Rejected, match="unknown script name"):
            client.start("line", after("1m"), script("touch owned"))
        scheduler.advance("1h")
        assert client.get("broken").error == "exit status 1"
    assert (tmp_path / "out").read_text() == "TASK:BACKUP\n"
    assert (tmp_path / "echoed").read_text() == "$(touch owned); x"
    assert not (tmp_path / "owned").exists()
