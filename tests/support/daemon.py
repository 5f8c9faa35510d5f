"""`nsq-scheduler serve` in a subprocess, seen only from outside."""

import json
import os
import re
import sys
from pathlib import Path

from .process import Process, free_port, http_request


class Daemon(Process):
    """Settings are environment variables: `Daemon(path, SQL_URL=url, **nsqd.settings)`.

    The store and the bus must be named, because their defaults could be someone's real servers.
    """

    STORE = frozenset({"SQL_URL", "SQL_PORT"})
    BUS = frozenset(
        {"NSQD_TCP_ADDRESSES", "NSQ_HOST_PORT", "LOOKUPD_HTTP_ADDRESSES", "TRANSPORT_CONFIG"}
    )

    def __init__(self, directory, *arguments, **settings):
        assert self.STORE & settings.keys(), f"give one of {sorted(self.STORE)}"
        assert self.BUS & settings.keys(), f"give one of {sorted(self.BUS)}"
        super().__init__(directory)
        self.arguments = arguments or ("serve",)
        self.port = int(settings.get("PORT") or free_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {
            "PATH": os.environ["PATH"],
            "PORT": str(self.port),
            "LOG_FORMAT": "json",
            # No test needs the system's CAs, and loading them is a tenth of a daemon's start.
            "SSL_CERT_FILE": os.devnull,
            **{name: _text(value) for name, value in settings.items()},
        }

    def command(self):
        return [sys.executable, "-m", "nsq_scheduler", *self.arguments]

    def answers(self):
        return self.request("GET", "/ready")[0] == 200

    def request(self, method, path, body=None):
        """Return the status and the answer, parsed if it is JSON. Bytes are sent as they are."""
        headers = {}
        if token := self.environment.get("API_TOKEN"):
            headers["Authorization"] = f"Bearer {token}"
        if body is not None:
            headers["Content-Type"] = "application/json"
            body = body if isinstance(body, bytes) else json.dumps(body)
        status, answer = http_request(self.port, method, path, body, headers)
        try:
            return status, json.loads(answer)
        except ValueError:
            return status, answer.decode()

    def rss(self, peak=False):
        """Resident memory in bytes: now, or the most since the start. Zero while it exits."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        found = re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s+(\d+)", status)
        return int(found[1]) * 1024 if found else 0


def _text(value):
    return json.dumps(value) if isinstance(value, dict | list | bool) else str(value)
