"""The wheel and the git URL, installed and run outside the checkout. Nothing is downloaded."""

import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.daemon import Daemon

ROOT = Path(__file__).parents[1]
#: Where each directory of the source installs.
PLACES = {"nsq_scheduler": "", "actions": "actions", "consumers": "consumers"}
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index", "--disable-pip-version-check")


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a git URL, so it has only what a clone has."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    clone, out = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("wheel")
    for name in PLACES:
        shutil.copytree(ROOT / name, clone / name)
    for name in ("setup.cfg", "setup.py", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=0")
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *step, cwd=clone)
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, f"git+{clone.as_uri()}", cwd=out)
    [wheel] = out.glob("*.whl")
    return wheel


def test_the_wheel_has_every_file_under_one_name(wheel):
    source = {
        str(Path("nsq_scheduler", place, file.relative_to(ROOT / name)))
        for name, place in PLACES.items()
        for file in (ROOT / name).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == source


def test_it_runs_outside_the_checkout(wheel, tmp_path, mysql_service, monkeypatch):
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", *OFFLINE, wheel, cwd=tmp_path)
    # Borrow our dependencies. A path in a .pth file does not bring the editable checkout along.
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    where = "import nsq_scheduler.actions.publish as module; print(module.__file__)"
    assert run(python, "-c", where, cwd=tmp_path).startswith(str(packages))

    monkeypatch.setattr(Daemon, "command", lambda _: [python.with_name("nsq-scheduler"), "serve"])
    mysql_service.makes_tables = False  # The wheel must have the migrations.
    daemon = mysql_service.daemon()
    mysql_service.send(mysql_service.start("installed", {"after": 0}))
    assert mysql_service.fires(1)[0]["id"] == "installed"
    assert daemon.stop() == 0
