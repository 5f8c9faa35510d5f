"""The Dockerfile and the compose file, as far as they can be checked without an engine."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from nsq_scheduler.settings import Settings
from tests.support.process import free_port
from tests.support.service import Service

from .paths import DEPLOY

COMPOSE = DEPLOY / "compose.yaml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_accepts_the_file_but_not_without_secrets():
    def config(**secrets):
        command = ["docker-compose", "-f", COMPOSE, "config"]
        environment = {"PATH": os.environ["PATH"], **secrets}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert config(API_TOKEN="token", SQL_PASSWORD="password").returncode == 0
    assert "choose a token" in config(SQL_PASSWORD="password").stderr


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_the_schedulers_settings_are_valid_and_name_the_other_services():
    given = {name.lower(): value for name, value in SERVICES["scheduler"]["environment"].items()}
    settings = Settings(**given, host="0.0.0.0")
    assert {settings.sql_host, settings.lookupd_http_addresses[0].split(":")[0]} <= SERVICES.keys()


@pytest.mark.real_nsqd
def test_nsqd_knows_its_flags():
    _, *flags = SERVICES["nsqd"]["command"]
    assert subprocess.run(["nsqd", *flags, "--version"], capture_output=True).returncode == 0


def test_the_health_check_tells_a_ready_daemon_from_none(tmp_path, nsqd, topic):
    found = re.search(r"(?m)^HEALTHCHECK .* CMD (.*)", (DEPLOY / "Dockerfile").read_text())
    command, port = [sys.executable, *json.loads(found[1])[1:]], free_port()

    def check():
        return subprocess.run(command, env={"PORT": str(port)}, capture_output=True).returncode

    assert check() == 1
    with Service(tmp_path, nsqd, f"sqlite:///{tmp_path}/timers.db", topic) as service:
        service.daemon(PORT=port)
        assert check() == 0
