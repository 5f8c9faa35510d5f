"""Debian's PostgreSQL on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.process import Process, free_port


def programs():
    """The directory of the newest server that is installed, or None."""
    found = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    return max((path.parent for path in found), default=None)


class Postgres(Process):
    """Its zone and date style are not the usual ones, since a watch must not depend on them."""

    def __init__(self, directory):
        super().__init__(directory)
        self.port = free_port()
        # It refuses to run as root, and no other account can enter pytest's directories.
        self._data = tempfile.TemporaryDirectory(prefix="postgres-")
        self._as_owner = []
        if os.geteuid() == 0:
            shutil.chown(self._data.name, "postgres")
            self._as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        options = ["--no-sync", "--auth=trust", "--locale=C", "--encoding=UTF8", "-U", "tester"]
        initdb = [*self._as_owner, programs() / "initdb", *options, self._data.name]
        subprocess.run(initdb, cwd="/", check=True, capture_output=True)

    def url(self, database="postgres"):
        return f"postgresql://tester@127.0.0.1:{self.port}/{database}"

    def command(self):
        return [
            *(*self._as_owner, programs() / "postgres", "-D", self._data.name),
            *("-h", "127.0.0.1", "-p", str(self.port), "-k", ""),
            *("--fsync=off", "--timezone=Asia/Tokyo", "--datestyle=German"),
        ]

    def answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def kill(self):
        if self.running:
            self.process.send_signal(signal.SIGQUIT)  # SIGKILL would leave its shared memory.
            self.process.wait()
        self._data.cleanup()
