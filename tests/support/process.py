"""A child process that listens on loopback, and can be stopped, killed, frozen and restarted."""

import http.client
import os
import secrets
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from .waiting import until

_reservations = []


def free_port():
    """A loopback port that stays ours while its server is down.

    It lies below the range that the kernel hands to outgoing connections, and a UDP socket of
    the same number tells other test processes that it is taken.
    """
    while True:
        port = 12_000 + secrets.randbelow(20_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def find_program(name):
    """Like `which`, but also in sbin, which an ordinary user's PATH lacks."""
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/local/sbin:/usr/sbin")


def http_request(port, method, path, body=None, headers=None, timeout=30):
    """Return the status and the body."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def cpu_seconds(pid):
    """User and system time, with that of children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


class Process:
    """A subclass gives `command()`, and `answers()`, which may raise OSError for "not yet"."""

    environment = None

    def __init__(self, directory):
        self.directory = Path(directory).absolute()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.log_path = self.directory / f"{type(self).__name__.lower()}-{secrets.token_hex(4)}.log"
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def log(self):
        """Standard output and error, of every start so far."""
        return self.log_path.read_text(errors="replace")

    def start(self, wait=True):
        assert not self.running, "already started"
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                cwd=self.directory,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        if wait:
            try:
                self.wait_ready()
            except BaseException as error:
                self.kill()
                error.add_note(self.log[-4000:])
                raise
        return self

    def wait_ready(self, timeout=60):
        def ready():
            if not self.running:
                raise RuntimeError(f"{type(self).__name__} exited with {self.process.returncode}")
            try:
                return self.answers()
            except OSError:
                return False

        until(ready, timeout)

    def wait(self, timeout=30):
        """Return the exit code."""
        return self.process.wait(timeout)

    def stop(self, timeout=30):
        """Send SIGTERM and return the exit code."""
        self.process.terminate()
        self.thaw()
        try:
            return self.wait(timeout)
        finally:
            self.kill()

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()

    def cpu_seconds(self):
        return cpu_seconds(self.process.pid)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        # The signal is asynchronous: without this, a thread could still answer one more request.
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)
