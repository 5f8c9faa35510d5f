"""What a scenario may ask of any system under test."""

from abc import abstractmethod
from contextlib import ExitStack

from tests.support.postgres import Postgres
from tests.support.servers import Database, MariaDB, MySQL


class System(ExitStack):
    """One run of one system, on servers of its own, which end with the `with` block."""

    name: str  # For --only.
    title: str
    includes: str  # What its figures cover, for the report.
    most_timers = float("inf")  # A slow system gets fewer, to keep the run short.
    store_rate: int  # A cautious guess, used only to place due times.
    store_overhead = 1
    payload_size = 200  # A scenario may change it; see `Timer.payload`.

    def __init__(self, directory, database, server_kind, cache_mb, patience):
        super().__init__()
        self.directory = directory
        self.database = database  # Ours: "mariadb" for the server, "distant" or "sqlite".
        self.server_kind = server_kind  # As --database gives it.
        self.cache_mb = cache_mb
        self.patience = patience

    @abstractmethod
    def open(self):
        """Start the servers."""

    @abstractmethod
    def start(self, timers):
        """Store the timers durably, and return the seconds that took."""

    @abstractmethod
    def listen(self, burst):
        """Get ready to record fires: for throughput if `burst`, else for promptness."""

    @abstractmethod
    def fires(self, timers):
        """Wait for as many fires as there are timers, and return them."""

    def purge(self):
        """Forget the fired timers. Returns the seconds that took, and `cpu_seconds` for it.

        A peer deletes a job as it finishes, and is not asked to trim its log.
        """
        return 0, {}

    def cpu_seconds(self):
        """Used so far, by the name of the process."""
        return {}

    def disk_bytes(self):
        """Of all tables and indexes, if they are measured."""
        return None

    def seconds_to_store(self, count):
        return self.patience * (self.store_overhead + count / self.store_rate)

    def open_server(self, kind):
        """With durable commits, and an empty database `scheduler`."""
        cache, home = f"--innodb-buffer-pool-size={self.cache_mb}M", self.directory
        if kind == "postgresql":
            flags = "--fsync=on", f"--shared_buffers={self.cache_mb}MB", "--jit=off"
            server = self.enter_context(Postgres(home, *flags, data_in=home.parent))
        elif kind == "mariadb":
            server = self.enter_context(MariaDB(home, cache, "--innodb-log-file-size=1G"))
        elif kind == "mysql":
            server = self.enter_context(MySQL(home, cache, "--innodb-redo-log-capacity=1G"))
        else:
            server = Database(kind)
        server.query("CREATE DATABASE scheduler")  # It fails on a server that has a real one.
        if "://" in kind:
            self.callback(server.drop, "scheduler")
        return server
