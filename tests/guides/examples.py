"""The order services in examples/, as processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.process import Process, free_port, http_request

EXAMPLES = Path(__file__).parents[2] / "examples"


def python_command(directory):
    return [sys.executable, EXAMPLES / "python/orders.py"]


def node_command(directory):
    if not (shutil.which("node") and (EXAMPLES / "node/node_modules/nsqjs").exists()):
        pytest.skip("needs Node.js, and `npm install` in examples/node")
    return ["node", EXAMPLES / "node/orders.js"]


def go_command(directory, folder="go"):
    def go(modules, *arguments):
        environment = os.environ | {"GOPROXY": "off", "GO111MODULE": modules}
        return subprocess.run(
            ["go", *arguments],
            cwd=EXAMPLES / folder,
            env=environment,
            capture_output=True,
            text=True,
        )

    for modules in ("on", "off") if shutil.which("go") else ():
        if go(modules, "list", "-deps", "-buildvcs=false", ".").returncode == 0:
            built = go(modules, "build", "-buildvcs=false", "-o", directory / "orders")
            assert built.returncode == 0, built.stderr
            return [directory / "orders"]
    pytest.skip(f"needs Go, and its libraries: `go mod tidy` in examples/{folder}, or in GOPATH")


def go_table_command(directory):
    return go_command(directory, "go/table")


class OrderService(Process):
    def __init__(self, directory, command, nsqd_address, **settings):
        super().__init__(directory)
        self._command = command(self.directory)
        self.port = free_port()
        addresses = {"NSQD_ADDRESS": nsqd_address, "ORDERS_PORT": str(self.port)}
        self.environment = {"PATH": os.environ["PATH"]} | addresses | settings

    def command(self):
        return self._command

    def answers(self):
        return "listening on" in self.log

    def post(self, path):
        return http_request(self.port, "POST", path, b"")[0]
