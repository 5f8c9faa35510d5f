"""Fixtures for the servers that tests share. A test that stops a server makes its own."""

import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.support.process import find_program
from tests.support.servers import Database, MariaDB, any_nsqd
from tests.support.service import Service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_nsqd") and not find_program("nsqd"):
        pytest.skip("needs the real nsqd, which is not on PATH")
    if item.get_closest_marker("own_mariadb"):
        need_mariadb()


def need_mariadb():
    if not find_program("mariadbd"):
        reason = "needs MariaDB, which is not installed (apt-get install mariadb-server)"
        if os.environ.get("REQUIRE_MARIADB") == "1":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


def pytest_report_header():
    database = "TEST_SQL_URL" if os.environ.get("TEST_SQL_URL") else find_program("mariadbd")
    return f"nsqd: {find_program('nsqd') or 'the stand-in'}, MariaDB: {database or 'none'}"


def unique_name():
    return f"test_{uuid.uuid4().hex[:16]}"


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    """The server at TEST_SQL_URL if that is set, else one of our own."""
    if url := os.environ.get("TEST_SQL_URL"):
        yield Database(url)
    else:
        need_mariadb()
        with MariaDB(tmp_path_factory.mktemp("mariadb")) as server:
            yield server


@pytest.fixture
def mysql_url(mariadb):
    """The URL of an empty database."""
    name = unique_name()
    mariadb.query(f"CREATE DATABASE {name}")
    yield mariadb.url(name)
    mariadb.query(f"DROP DATABASE IF EXISTS {name}")


@pytest.fixture(params=["sqlite", "mariadb"])
def sql_url(request, tmp_path):
    """Runs the test on each kind of store, empty."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/timers.db"
    return request.getfixturevalue("mysql_url")


@pytest.fixture(scope="session")
def nsqd(tmp_path_factory):
    """The real nsqd if it is installed, else the stand-in."""
    with any_nsqd(tmp_path_factory.mktemp("nsqd")) as server:
        yield server


@pytest.fixture
def topic():
    """A topic name that no other test uses."""
    return unique_name()


@pytest.fixture
def service(tmp_path, nsqd, sql_url, topic):
    """A user of the scheduler, on each kind of store. No daemon runs until the test starts one."""
    with Service(tmp_path, nsqd, sql_url, topic) as service:
        yield service


@pytest.fixture
def mysql_service(tmp_path, nsqd, mysql_url, topic):
    with Service(tmp_path, nsqd, mysql_url, topic) as service:
        yield service
