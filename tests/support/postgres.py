"""Debian's PostgreSQL and PgBouncer, each on a free loopback port."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from .process import Process, cpu_seconds, find_program, free_port


def programs():
    """The directory of the newest server that is installed, or None."""
    found = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    return max((path.parent for path in found), default=None)


class Server(Process):
    """It answers as `servers.Database` does."""

    host = "127.0.0.1"

    def __init__(self, directory):
        super().__init__(directory)
        self.port = free_port()

    def url(self, database="postgres"):
        return f"postgresql://tester@127.0.0.1:{self.port}/{database}"

    def connect(self, database=None):
        url = self.url(database or "postgres")
        return psycopg.connect(url, autocommit=True, prepare_threshold=None)

    def query(self, sql, parameters=None, database=None):
        with self.connect(database) as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else []

    def drop(self, database):
        self.query(f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")

    def answers(self):
        try:
            self.query("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


class Postgres(Server):
    """Its zone and date style are not the usual ones, since a watch must not depend on them."""

    def __init__(self, directory, *flags, data_in=None):
        super().__init__(directory)
        self.flags = flags
        # It refuses to run as root, and no other account can enter pytest's directories.
        self._data = tempfile.TemporaryDirectory(prefix="postgres-", dir=data_in)
        self.data = Path(self._data.name)
        self._as_owner = []
        if os.geteuid() == 0:
            shutil.chown(self._data.name, "postgres")
            self._as_owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        options = ["--no-sync", "--auth=trust", "--locale=C", "--encoding=UTF8", "-U", "tester"]
        initdb = [*self._as_owner, programs() / "initdb", *options, self._data.name]
        subprocess.run(initdb, cwd="/", check=True, capture_output=True)

    def command(self):
        return [
            *(*self._as_owner, programs() / "postgres", "-D", self._data.name),
            *("-h", "127.0.0.1", "-p", str(self.port), "-k", ""),
            *("--fsync=off", "--timezone=Asia/Tokyo", "--datestyle=German", *self.flags),
        ]

    def __exit__(self, *exception):
        self.kill()
        self._data.cleanup()

    def cpu_seconds(self):
        """Of all its processes."""
        pid, total = self.process.pid, super().cpu_seconds()
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with suppress(OSError):
                total += cpu_seconds(child)
        return total

    def kill(self):
        """A crash, from which `start` recovers."""
        if self.running:
            self.process.send_signal(signal.SIGQUIT)  # SIGKILL would leave its shared memory.
            self.process.wait()


class PgBouncer(Server):
    """In transaction mode. By default all clients of a database share one server connection."""

    def __init__(self, directory, postgres, pool_size=1, more=""):
        super().__init__(directory)
        self._config = self.directory / f"pgbouncer-{self.port}.ini"
        self._config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=tester\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {pool_size}\n"
            f"server_login_retry = 1\n{more}"
        )

    def command(self):
        account = ["--user=nobody"] if os.geteuid() == 0 else []  # It refuses to run as root.
        return [find_program("pgbouncer"), *account, self._config]
