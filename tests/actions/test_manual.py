"""The examples in docs/actions.md and docs/plugins.md."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nsq_scheduler.model.catalog import Catalog
from nsq_scheduler.model.commands.parser import Parser
from nsq_scheduler.plugins import load_plugins
from nsq_scheduler.settings import Settings

from .team import Team

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_commands_on_the_actions_page_are_valid():
    parser = Parser(Catalog(load_plugins("actions")), Settings())
    texts = examples("actions.md", "json") + examples("deliveries.md", "json")
    requests = [request for text in texts for request in parser.parse(text.encode(), 0, b"")]
    assert [request.error for request in requests] == [None] * len(texts)
    assert {request.action.type for request in requests} == {"http", "script", "call"}


@pytest.mark.parametrize("store_kind", ["sqlite"])
def test_the_plug_in_installs_and_runs(service, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "pyproject.toml").write_text(*examples("plugins.md", "toml"))
    (source / "append_action.py").write_text(*examples("plugins.md", "python"))
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source]
    subprocess.run(install, check=True)

    team = Team(service, service.daemon(PYTHONPATH=site))
    command = json.loads(*examples("plugins.md", "json"))
    assert service.statuses(command) == ["applied"]
    [run] = team.finished(command["id"])
    assert (run["state"], run["output"]) == ("succeeded", "wrote 9 bytes")
    assert (tmp_path / "audit.log").read_text() == '{"n": 1}\n'

    assert team.refusal({"type": "append", "log": "audit"})["field"] == "action.message"
    (tmp_path / "full.log").mkdir()
    run = team.run(command["action"] | {"log": "full"})
    assert (run["error"], run["attempts"]) == ("full.log is a directory", 1)
