"""Three Galera nodes behind HAProxy, set up as deploy/haproxy.cfg and the manual say."""

import os
import re
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pymysql

from .process import Process, find_program, free_port
from .servers import Database, MariaDB
from .waiting import until

PROVIDER = Path("/usr/lib/galera/libgalera_smm.so")
HAPROXY_CONFIG = Path(__file__).parents[2] / "deploy" / "haproxy.cfg"


class Member(MariaDB):
    def __init__(self, directory, group_port, group_ports, *flags):
        peers = ",".join(f"127.0.0.1:{port}" for port in group_ports)
        options = [
            f"gmcast.listen_addr=tcp://127.0.0.1:{group_port}",
            f"ist.recv_addr=127.0.0.1:{free_port()}",
            "gcache.size=1G",
        ]
        super().__init__(
            directory,
            "--wsrep-on",
            f"--wsrep-provider={PROVIDER}",
            f"--wsrep-provider-options={';'.join(options)}",
            f"--wsrep-cluster-address=gcomm://{peers}",
            f"--wsrep-node-name=node-{group_port}",
            f"--wsrep-node-address=127.0.0.1:{group_port}",
            f"--wsrep-sst-receive-address=127.0.0.1:{free_port()}",
            "--binlog-format=ROW",
            "--innodb-autoinc-lock-mode=2",
            *flags,
        )
        self._joining = []

    def command(self):
        return [*super().command(), *self._joining]

    def _install(self):
        super()._install()
        if os.geteuid() == 0:  # The rsync that copies a node's state will not write as root.
            self.account = "mysql"
            subprocess.run(["chown", "-R", "mysql", self.directory, self._scratch.name], check=True)

    def found(self):
        self._joining = ["--wsrep-new-cluster"]
        return self.start()

    def rejoin(self):
        """From where it had come, which Debian's unit also finds out with --wsrep-recover."""
        self._joining = ["--wsrep-recover"]
        recovery = subprocess.run(self.command(), capture_output=True, text=True, check=True)
        position = re.search(r"Recovered position: (\S+)", recovery.stderr)[1]
        self._joining = [f"--wsrep-start-position={position}"]
        return self.start()

    def answers(self):
        try:
            return self.query("SHOW STATUS LIKE 'wsrep_local_state_comment'")[0][1] == "Synced"
        except pymysql.MySQLError:
            return False


class HAProxy(Process):
    def __init__(self, directory, ports):
        super().__init__(directory)
        self.port = free_port()
        config = HAPROXY_CONFIG.read_text().replace(":3307", f":{self.port}")
        for number, port in enumerate(ports, 1):
            config = config.replace(f"db{number}.example.com:3306", f"127.0.0.1:{port}")
        assert "example.com" not in config
        (self.directory / "haproxy.cfg").write_text(config)

    def command(self):
        return [find_program("haproxy"), "-db", "-f", "haproxy.cfg"]

    def answers(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True


class Galera(ExitStack, Database):
    """Used like one MariaDB: `kill` kills the writer, and `start` brings that node back."""

    def __init__(self, directory, *flags):
        ExitStack.__init__(self)
        ports = [free_port() for _ in range(3)]
        data = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="galera-")))
        data.chmod(0o755)
        self.members = [Member(data / f"node-{port}", port, ports, *flags) for port in ports]
        self._proxy = HAProxy(directory, [member.port for member in self.members])
        first = self.members[0]
        Database.__init__(self, first.url().replace(f":{first.port}", f":{self._proxy.port}"))

    def __enter__(self):
        with ExitStack() as started:
            for member in self.members:
                started.callback(member.kill)
            first, *others = self.members
            first.found().query("CREATE USER haproxy")
            for member in others:
                member.start()
            started.enter_context(self._proxy)
            self.push(started.pop_all())
        return self

    @property
    def writer(self):
        def port():
            with suppress(pymysql.OperationalError):
                return self.query("SELECT @@port")[0][0]

        found = until(port)
        return next(member for member in self.members if member.port == found)

    def kill(self):
        self.writer.kill()

    def start(self):
        for member in self.members:
            if not member.running:
                member.rejoin()
