"""Runs a program so that nothing in its process group outlives it, or the daemon."""

import os
import selectors
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen, TimeoutExpired
from tempfile import TemporaryFile

from ..model.runs.run import OUTPUT_READ

#: Between SIGTERM and SIGKILL.
TERM_GRACE_SECONDS = 2.0
#: Between looks at a quiet program.
LOOK_EVERY_SECONDS = 0.05
#: The most that a pipe holds, so one read empties it.
PIPE_BYTES = 1024 * 1024

#: Reads the number of a group, then waits on a pipe that only the daemon's death closes.
_WATCHER = ("/bin/sh", "-c", 'read -r group || exit; read -r _; kill -s KILL -- "-$group"')


class Program:
    """`run` blocks. Another thread may set `stop`."""

    def __init__(
        self, argv: Sequence[str], directory: Path, environment: Mapping[str, str]
    ) -> None:
        self._argv = argv
        self._directory = directory
        self._environment = environment
        self._end_of_output = b""
        self.stop = threading.Event()

    @property
    def output(self) -> str:
        """The end of standard output and error, in the order that they were written."""
        return self._end_of_output.decode(errors="replace")

    def run(self, stdin: bytes) -> int:
        """Returns the exit status, or minus the signal that ended it."""
        with self._started(stdin) as process, selectors.PollSelector() as pipe:
            assert process.stdout
            pipe.register(process.stdout, selectors.EVENT_READ)
            # The end of the output proves nothing: a child may hold the pipe open.
            while process.poll() is None and not self.stop.is_set():
                self._read(process, pipe)
            if process.returncode is None:
                _signal_group(process, signal.SIGTERM)
                kill_at = time.monotonic() + TERM_GRACE_SECONDS
                while process.poll() is None and time.monotonic() < kill_at:
                    self._read(process, pipe)
            self._read(process, pipe, patience=0)
        return process.returncode

    @contextmanager
    def _started(self, stdin: bytes) -> Iterator[Popen[bytes]]:
        with (
            # A file, so that it does not matter whether the program reads it.
            TemporaryFile() as file,
            Popen(
                _WATCHER, 0, stdin=PIPE, stdout=DEVNULL, env={}, start_new_session=True
            ) as watcher,
        ):
            file.write(stdin)
            file.seek(0)
            with Popen(
                self._argv,
                stdin=file,
                stdout=PIPE,
                stderr=STDOUT,
                cwd=self._directory,
                env=self._environment,
                start_new_session=True,
            ) as process:
                try:
                    assert watcher.stdin
                    watcher.stdin.write(b"%d\n" % process.pid)
                    yield process
                finally:
                    _signal_group(process, signal.SIGKILL)
                    watcher.kill()

    def _read(
        self,
        process: Popen[bytes],
        pipe: selectors.BaseSelector,
        patience: float = LOOK_EVERY_SECONDS,
    ) -> None:
        if not pipe.get_map():
            with suppress(TimeoutExpired):
                process.wait(patience)
            return
        for key, _ in pipe.select(patience):
            if chunk := os.read(key.fd, PIPE_BYTES):
                self._end_of_output = (self._end_of_output + chunk)[-OUTPUT_READ:]
            else:
                pipe.unregister(key.fileobj)


def _signal_group(process: Popen[bytes], number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
