"""MariaDB and the NSQ programs, each on free loopback ports that survive a restart.

`Server(directory, *flags)` starts nothing: call `start()`, or use `with`.
"""

import getpass
import json
import subprocess
import sys
import tempfile
from urllib.parse import unquote, urlsplit

import pymysql

from .process import Process, find_program, free_port, http_request


class Database:
    """A MySQL or MariaDB server that is already running."""

    def __init__(self, url):
        self._url = urlsplit(url)
        self.host = self._url.hostname
        self.port = self._url.port or 3306
        self.user = unquote(self._url.username or "")
        self.password = unquote(self._url.password or "")

    def url(self, database="scheduler"):
        return self._url._replace(path=f"/{database}").geturl()

    def connect(self, database=None):
        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=self.password,
            database=database,
            autocommit=True,
        )

    def query(self, sql, parameters=None, database=None):
        """Run one statement on a connection of its own, and return the rows as tuples."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall())

    def drop(self, database):
        self.query(f"DROP DATABASE IF EXISTS {database}")


class MariaDB(Process, Database):
    """Commits are durable, as they are by MariaDB's default."""

    installer = ("mariadb-install-db", "--skip-test-db")
    server = ("mariadbd",)

    def __init__(self, directory, *flags):
        Process.__init__(self, directory)
        Database.__init__(self, f"mysql://tester:tester-password@127.0.0.1:{free_port()}")
        self.flags = flags
        self.account = getpass.getuser()
        self.data = self.directory / "mariadb"
        self._accounts = self.directory / "accounts.sql"
        # Servers that share a tmpdir delete each other's files, and a socket's path must be short.
        self._scratch = tempfile.TemporaryDirectory(prefix="mariadb-")
        self._options = [
            "--no-defaults",
            f"--datadir={self.data}",
            f"--tmpdir={self._scratch.name}",
            "--skip-name-resolve",
        ]

    def start(self, wait=True):
        if not self.data.exists():
            self._install()
        return super().start(wait)

    def _install(self):
        result = subprocess.run(self._with_options(*self.installer), capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        self._accounts.write_text(
            f"CREATE USER IF NOT EXISTS {self.user} IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO {self.user} WITH GRANT OPTION;\n"
        )

    def _with_options(self, program, *flags):
        return [find_program(program), *self._options, *flags]

    def command(self):
        return [
            *self._with_options(*self.server),
            f"--user={self.account}",
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self._scratch.name}/socket",
            f"--init-file={self._accounts}",
            *self.flags,
        ]

    def answers(self):
        # Not the port, so that this also works when the flags demand TLS.
        try:
            pymysql.connect(
                unix_socket=f"{self._scratch.name}/socket", user=self.user, password=self.password
            ).close()
        except pymysql.OperationalError:
            return False
        return True


class MySQL(MariaDB):
    """The `mysqld` on PATH, with its binary log on as it is by default."""

    installer = ("mysqld", "--initialize-insecure")
    server = ("mysqld", "--mysqlx=OFF", "--secure-file-priv=NULL")


class NsqProgram(Process):
    def __init__(self, directory, *flags):
        super().__init__(directory)
        self.flags = flags
        self.tcp_port, self.http_port = free_port(), free_port()
        self.tcp_address = f"127.0.0.1:{self.tcp_port}"
        self.http_address = f"127.0.0.1:{self.http_port}"

    @property
    def settings(self):
        """What tells a daemon to use this nsqd."""
        return {"NSQD_TCP_ADDRESSES": self.tcp_address, "NSQD_HTTP_ADDRESSES": self.http_address}

    def answers(self):
        # Any status will do: an nsqd that demands TLS says 403.
        return http_request(self.http_port, "GET", "/ping")

    def request(self, method, path, body=None):
        """Call the HTTP API, insist on success, and return the JSON, if that is what came."""
        status, answer = http_request(self.http_port, method, path, body)
        assert status == 200, (status, answer)
        return json.loads(answer) if answer.startswith(b"{") else answer

    def stats(self):
        return self.request("GET", "/stats?format=json&include_mem=false")

    def channel(self, topic, name):
        """One channel's part of `stats()`, or None while it does not exist."""
        for found in self.stats()["topics"]:
            if found["topic_name"] == topic:
                return next((c for c in found["channels"] if c["channel_name"] == name), None)
        return None

    def _addresses(self):
        return [
            f"--tcp-address={self.tcp_address}",
            f"--http-address={self.http_address}",
            "--broadcast-address=127.0.0.1",
        ]


class Nsqd(NsqProgram):
    def command(self):
        data = self.directory / f"nsqd-{self.tcp_port}"
        data.mkdir(exist_ok=True)
        return [
            "nsqd",
            *self._addresses(),
            "--https-address=127.0.0.1:0",
            f"--data-path={data}",
            # The default comes from the host name, so neighbours would issue the same message ids.
            f"--node-id={self.tcp_port % 1024}",
            *self.flags,
        ]

    def spoil(self, topic, file=0):
        """Keep nsqd from writing a topic's disk queue, until the returned directory is removed."""
        obstacle = self.directory / f"nsqd-{self.tcp_port}" / f"{topic}.diskqueue.{file:06}.dat"
        obstacle.mkdir()
        return obstacle


class StandInNsqd(NsqProgram):
    """The project's own stand-in, for machines without nsqd. A restart loses its messages."""

    PROGRAM = """
import asyncio, sys
from nsq_scheduler.testing.standin import StandIn

async def serve():
    standin = StandIn()
    await standin.start(tcp_port=int(sys.argv[1]), http_port=int(sys.argv[2]))
    await asyncio.Event().wait()

asyncio.run(serve())
"""

    def command(self):
        return [sys.executable, "-c", self.PROGRAM, str(self.tcp_port), str(self.http_port)]


def any_nsqd(directory):
    """The real nsqd if it is installed, else the stand-in."""
    return Nsqd(directory) if find_program("nsqd") else StandInNsqd(directory)


class Lookupd(NsqProgram):
    def command(self):
        return ["nsqlookupd", *self._addresses(), *self.flags]


class Nsqadmin(NsqProgram):
    """Needs a `--lookupd-http-address=` or `--nsqd-http-address=` flag."""

    def command(self):
        return ["nsqadmin", f"--http-address={self.http_address}", *self.flags]
