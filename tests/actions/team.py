"""A user of actions: has scripts and tasks, starts timers and reads their runs."""

import shutil
import uuid
from pathlib import Path
from urllib.parse import quote

from tests.support.waiting import until

NOW = {"after": 0}
YEARLY = {"every": "365d"}
QUICK = {"delay": 10}
OVER = {"succeeded", "failed", "skipped", "cancelled"}


def write_script(directory, body, name=None):
    directory.mkdir(exist_ok=True)
    path = directory / (name or uuid.uuid4().hex)
    # Renamed into place, so that no node sees half of it.
    draft = directory / ".draft"
    draft.write_text(f"#!/bin/sh\n{body}\n")
    draft.chmod(0o755)
    draft.rename(path)
    return {"type": "script", "name": path.name}


def with_tasks(directory):
    """The settings that give a daemon the module `sample_tasks`."""
    shutil.copy(Path(__file__).with_name("sample_tasks.py"), directory)
    return {"TASK_MODULES": "sample_tasks", "PYTHONPATH": str(directory)}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def pids_in(path):
    """Once a script has written them there, on one line."""
    until(lambda: path.exists() and path.read_text().endswith("\n"), 30)
    return path.read_text().split()


class Team:
    def __init__(self, service, *daemons):
        self.service = service
        self.daemons = list(daemons)

    def start(self, action, schedule=NOW, **fields):
        """Returns the timer's id."""
        start = {"type": "start", "id": uuid.uuid4().hex, "schedule": schedule, "action": action}
        [reply] = self.service.ask(start | fields)
        assert reply["status"] == "applied", reply
        return reply["id"]

    def refusal(self, action):
        [reply] = self.service.ask({"type": "start", "schedule": NOW, "action": action})
        assert reply["status"] == "rejected"
        return reply["error"]

    def command(self, kind, timer_id, **fields):
        assert self.service.statuses({"type": kind, "id": timer_id} | fields) == ["applied"]

    def request(self, method, path, body=None):
        """Asks the newest daemon."""
        return self.daemons[-1].request(method, path, body)

    def get(self, path):
        status, answer = self.request("GET", path)
        assert status == 200, answer
        return answer

    def timer(self, timer_id):
        return self.get(f"/api/timers/{quote(timer_id)}")

    def runs(self, timer_id):
        """Oldest first."""
        return self.get(f"/api/timers/{quote(timer_id)}/runs?limit=500")["runs"][::-1]

    def states(self, timer_id):
        return [run["state"] for run in self.runs(timer_id)]

    def finished(self, timer_id, count=1):
        """Its runs, once there are `count` and none is open."""

        def over():
            runs = self.runs(timer_id)
            return len(runs) >= count and all(run["state"] in OVER for run in runs) and runs

        return until(over, 30)

    def run(self, action, **fields):
        """Fire the action once, and return its run when that is over."""
        [run] = self.finished(self.start(action, **fields))
        return run
