"""The systemd units, as far as they can be checked without systemd running them."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nsq_scheduler.settings import Settings

from .paths import DEPLOY

UNITS = DEPLOY / "systemd"
SERVICES = ["nsq-scheduler.service", "nsq-scheduler-run-due.service", "nsq-scheduler@.service"]

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


def analyze(*arguments):
    return subprocess.run(["systemd-analyze", *arguments], capture_output=True, text=True)


def directives(name):
    lines = (UNITS / name).read_text().splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line and line[0] != "#")


@needs_systemd
def test_systemd_finds_no_fault(tmp_path):
    # It insists that the program exists, so the copies name the one that is installed here.
    for unit in UNITS.glob("nsq-scheduler*"):
        text = unit.read_text().replace("/opt/nsq-scheduler/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text)
    result = analyze("verify", *tmp_path.iterdir())
    # An unknown directive is only a warning.
    assert (result.returncode, "nsq-scheduler" in result.stderr) == (0, False), result.stderr


@needs_systemd
@pytest.mark.parametrize("name", SERVICES)
def test_exposure_is_under_two_out_of_ten(name):
    if "--offline" not in analyze("--help").stdout:
        pytest.skip("needs systemd 250")
    result = analyze("security", "--offline=true", "--threshold=20", UNITS / name)
    assert result.returncode == 0, result.stdout + result.stderr


def test_run_due_has_the_daemons_sandbox_and_runs_get_their_grace():
    daemon, run_due, _ = map(directives, SERVICES)
    assert {name for name, _ in run_due.items() - daemon.items()} == {
        "Description",
        "Type",
        "ExecStart",
    }
    assert int(daemon["TimeoutStopSec"]) * 1000 > Settings().shutdown_grace


def test_a_team_has_the_daemons_unit_with_a_user_and_files_of_its_own():
    daemon, _, team = map(directives, SERVICES)
    own = {name for name, value in team.items() if "nsq-scheduler-%i" in value}
    assert own >= {"User", "SupplementaryGroups", "ExecStart", "EnvironmentFile", "StateDirectory"}
    differing = {name for name, _ in team.items() ^ daemon.items()}
    assert differing - own == {"Description", "Environment"}


@pytest.mark.parametrize("name", SERVICES)
def test_the_command_lines_are_understood(name):
    _, *arguments = directives(name)["ExecStart"].split()
    command = [sys.executable, "-m", "nsq_scheduler", *arguments, "--help"]
    assert subprocess.run(command, capture_output=True).returncode == 0
