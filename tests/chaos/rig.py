"""One database, several nsqd and three daemons, each daemon behind proxies of its own.

The last daemon finds the nsqd through nsqlookupd. The others have their addresses.
"""

from contextlib import ExitStack
from typing import NamedTuple

from nsq_scheduler.store.command_table import SQL
from tests.faults.tools import through
from tests.support.daemon import Daemon
from tests.support.galera import Galera
from tests.support.postgres import PgBouncer, Postgres
from tests.support.process import find_program
from tests.support.proxy import Proxy
from tests.support.servers import Lookupd, MariaDB, MySQL, Nsqd, any_nsqd
from tests.support.waiting import until

DATABASES = ("mariadb", "galera", "mysql", "postgresql", "pgbouncer")


class Link(NamedTuple):
    """The way from one daemon to one nsqd."""

    tcp: Proxy
    http: Proxy


class Rig(ExitStack):
    def __init__(self, directory, database="mariadb", nsqds=2, table=False):
        super().__init__()
        self._directory = directory
        self._database_kind = database
        self.galera = database == "galera"
        #: The command table is on the store's server, so every fault of the database hits it too.
        self.has_table, self.table_url = table, None
        self.nsqds = [any_nsqd(directory) for _ in range(nsqds)]
        self.bus_is_durable = isinstance(self.nsqds[0], Nsqd)
        self.lookupd = Lookupd(directory) if find_program("nsqlookupd") else None
        self.daemons, self.database_proxies = [], []
        #: For each daemon, its link to each nsqd.
        self.links = []

    @property
    def bus_proxies(self):
        return [proxy for links in self.links for link in links for proxy in link]

    def start(self, **settings):
        entrance = self._start_database()
        buses = self._start_bus()
        if self.has_table:
            self._make_table()
        for connections, bus in zip((1, 2, 4), buses, strict=True):
            database = self.enter_context(Proxy(entrance.port))
            if self.has_table:
                url = through(database, self.table_url)
                settings["COMMAND_TABLE"] = [{"url": url}]
            daemon = Daemon(
                self._directory,
                SQL_URL=through(database, entrance.url("scheduler")),
                SQL_MAX_CONNECTIONS=connections,
                **bus,
                **settings,
            )
            self.callback(daemon.kill)
            self.daemons.append(daemon.start(wait=False))
            self.database_proxies.append(database)
        self.wait_ready()

    def wait_ready(self):
        """Raises if a daemon has exited by itself, or does not recover and read every nsqd."""
        for daemon in self.daemons:
            try:
                daemon.wait_ready()
                until(lambda daemon=daemon: self._reads_every_nsqd(daemon), 60)
            except (RuntimeError, TimeoutError) as error:
                error.add_note(daemon.log[-4000:])
                raise

    def _start_database(self):
        """Returns what the daemons connect to."""
        kind, directory = self._database_kind, self._directory
        if kind in ("postgresql", "pgbouncer"):
            server = Postgres(directory, "--fsync=on", "--shared_buffers=512MB")
        else:
            program = {"mariadb": MariaDB, "galera": Galera, "mysql": MySQL}[kind]
            server = program(directory, "--innodb-buffer-pool-size=512M")
        self.database = self.enter_context(server)
        if kind == "pgbouncer":
            server.query("CREATE DATABASE scheduler")
            return self.enter_context(PgBouncer(directory, server, pool_size=10))
        return server

    def _reads_every_nsqd(self, daemon):
        stats = daemon.request("GET", "/stats")[1]
        sources = len(self.nsqds) + self.has_table
        return not stats["away"] and len(stats["connections"]["consumer"]) == sources

    def _make_table(self):
        self.table_url = self.database.url("shop")
        create = SQL[self.table_url.partition(":")[0]].create.format(table="scheduler_commands")
        self.database.query("CREATE DATABASE shop")
        self.database.query(create, database="shop")

    def _start_bus(self):
        """Returns the settings of each daemon."""

        def link(nsqd):
            return Link(*(self.enter_context(Proxy(p)) for p in (nsqd.tcp_port, nsqd.http_port)))

        self.links = [[link(nsqd) for nsqd in self.nsqds] for _ in range(3)]
        settings = [
            {
                "NSQD_TCP_ADDRESSES": ",".join(link.tcp.address for link in links),
                "NSQD_HTTP_ADDRESSES": ",".join(link.http.address for link in links),
            }
            for links in self.links
        ]
        if self.lookupd:
            self.enter_context(self.lookupd)
            settings[-1] = {"LOOKUPD_HTTP_ADDRESSES": self.lookupd.http_address}
            for nsqd, (tcp, http) in zip(self.nsqds, self.links[-1], strict=True):
                nsqd.flags = (
                    f"--lookupd-tcp-address={self.lookupd.tcp_address}",
                    f"--broadcast-tcp-port={tcp.port}",
                    f"--broadcast-http-port={http.port}",
                )
        for nsqd in self.nsqds:
            self.enter_context(nsqd)
        return settings
