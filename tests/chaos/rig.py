"""One database, one nsqd and three daemons, each behind proxies of its own."""

from contextlib import ExitStack

from tests.support.daemon import Daemon
from tests.support.galera import Galera
from tests.support.proxy import Proxy
from tests.support.servers import MariaDB, Nsqd, any_nsqd


class Rig(ExitStack):
    def __init__(self, directory, galera=False):
        super().__init__()
        self._directory = directory
        self.galera = galera
        self.daemons, self.database_proxies, self.bus_proxies = [], [], []

    def start(self, **settings):
        self.mariadb = self.enter_context(
            (Galera if self.galera else MariaDB)(self._directory, "--innodb-buffer-pool-size=512M")
        )
        self.nsqd = self.enter_context(any_nsqd(self._directory))
        self.bus_is_durable = isinstance(self.nsqd, Nsqd)
        for connections in (1, 2, 3):
            database = self.enter_context(Proxy(self.mariadb.port))
            bus, statistics = (
                self.enter_context(Proxy(port))
                for port in (self.nsqd.tcp_port, self.nsqd.http_port)
            )
            daemon = Daemon(
                self._directory,
                SQL_HOST="127.0.0.1",
                SQL_PORT=database.port,
                SQL_USER=self.mariadb.user,
                SQL_PASSWORD=self.mariadb.password,
                SQL_MAX_CONNECTIONS=connections,
                NSQD_TCP_ADDRESSES=bus.address,
                NSQD_HTTP_ADDRESSES=statistics.address,
                **settings,
            )
            self.callback(daemon.kill)
            self.daemons.append(daemon.start(wait=False))
            self.database_proxies.append(database)
            self.bus_proxies += [bus, statistics]
        self.wait_ready()

    def wait_ready(self):
        """Raises if a daemon has exited by itself or does not recover."""
        for daemon in self.daemons:
            try:
                daemon.wait_ready()
            except (RuntimeError, TimeoutError) as error:
                error.add_note(daemon.log[-4000:])
                raise
