"""Fixtures for the servers that tests share. A test that stops a server makes its own."""

import gc
import os
import sys
import uuid

import pytest
import structlog
from hypothesis import HealthCheck, settings

from tests.support.postgres import PgBouncer, Postgres, programs
from tests.support.process import find_program
from tests.support.servers import Database, MariaDB, MySQL, any_nsqd
from tests.support.service import Service

# Left to itself, structlog takes seconds to draw a traceback with a batch's local variables.
structlog.configure(
    processors=[
        structlog.processors.add_log_level,
        structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback),
    ],
    # Not sys.stdout or sys.stderr, which tests of the command line take for a command's output.
    logger_factory=structlog.WriteLoggerFactory(sys.__stderr__),
)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

#: What rests most on the database. To keep the suite short, only these also run on PostgreSQL.
ALSO_ON_POSTGRES = (
    "tests/store/",
    "tests/engine/test_parking.py",
    "tests/engine/test_tags.py",
    "tests/faults/test_schema.py::test_a_migration",
    "tests/faults/test_schema.py::test_daemons",
    "tests/faults/test_crashes.py::test_a_kill",
)
POSTGRES_KINDS = ("postgresql", "pgbouncer")


def pytest_addoption(parser):
    parser.addoption(
        "--database",
        choices=["mariadb", "mysql", *POSTGRES_KINDS],
        help="Run only the tests that use a database server, and all of them on this one.",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "not_on_postgres: is about MySQL, or an old release's store")


def pytest_generate_tests(metafunc):
    """Gives `store_kind` its values, unless the test names its own."""
    test = metafunc.definition
    is_named = any("store_kind" in mark.args[0] for mark in test.iter_markers("parametrize"))
    if "store_kind" not in metafunc.fixturenames or is_named:
        return
    kinds = ["sqlite", "mariadb"] if "sql_url" in metafunc.fixturenames else ["mariadb"]
    if not test.get_closest_marker("not_on_postgres"):
        if (chosen := metafunc.config.getoption("database")) in POSTGRES_KINDS:
            kinds = [chosen]
        elif test.nodeid.startswith(ALSO_ON_POSTGRES):
            kinds.append("postgresql")
    metafunc.parametrize("store_kind", kinds)


def pytest_collection_modifyitems(config, items):
    def server_of(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        named = {"postgres": "postgresql", "mariadb": "mariadb", "chosen_server": wanted[0]}
        used = next((kind for name, kind in named.items() if name in item.fixturenames), None)
        shops = {"postgres_shop": "postgresql", "mysql_shop": "mariadb"}
        return given.get("store_kind") or shops.get(given.get("shop"), used)

    if chosen := config.getoption("database"):
        wanted = POSTGRES_KINDS if chosen in POSTGRES_KINDS else ("mariadb",)
        items[:] = [item for item in items if server_of(item) in wanted]


def pytest_collection_finish():
    # As the daemon does. Every full collection would go through all the modules and tests again.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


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


def need(package, found):
    if not found:
        reason = f"needs {package}, which is not installed (apt-get install {package})"
        if os.environ.get("REQUIRE_POSTGRES") == "1":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


def pytest_report_header():
    database = "TEST_SQL_URL" if os.environ.get("TEST_SQL_URL") else find_program("mariadbd")
    return f"nsqd: {find_program('nsqd') or 'the stand-in'}, MariaDB: {database or 'none'}"


def unique_name():
    return f"test_{uuid.uuid4().hex[:16]}"


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory, pytestconfig):
    """The server at TEST_SQL_URL if that is set, else one of our own."""
    if url := os.environ.get("TEST_SQL_URL"):
        yield Database(url)
    elif pytestconfig.getoption("database") == "mysql":
        with MySQL(tmp_path_factory.mktemp("mysql")) as server:
            yield server
    else:
        need_mariadb()
        # No test kills this one, so it need not wait for the disk.
        flags = "--debug-no-sync", "--innodb-flush-method=nosync"
        with MariaDB(tmp_path_factory.mktemp("mariadb"), *flags) as server:
            yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    need("postgresql", programs())
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def chosen_server(request, pytestconfig):
    """For fixtures that outlast a test. It is never behind PgBouncer."""
    is_postgres = pytestconfig.getoption("database") in POSTGRES_KINDS
    return request.getfixturevalue("postgres" if is_postgres else "mariadb")


@pytest.fixture
def database_server(request, store_kind, tmp_path):
    """Runs the test on each kind of server."""
    server = request.getfixturevalue("mariadb" if store_kind == "mariadb" else "postgres")
    if store_kind == "pgbouncer":
        need("pgbouncer", find_program("pgbouncer"))
        with PgBouncer(tmp_path, server, pool_size=10) as pooler:
            yield pooler
    else:
        yield server


def empty_database(server):
    name = unique_name()
    server.query(f"CREATE DATABASE {name}")
    yield server.url(name)
    server.drop(name)


@pytest.fixture
def mysql_url(mariadb):
    yield from empty_database(mariadb)


@pytest.fixture
def postgres_url(postgres):
    yield from empty_database(postgres)


@pytest.fixture
def server_url(database_server):
    yield from empty_database(database_server)


@pytest.fixture
def sql_url(request, store_kind, tmp_path):
    """Runs the test on each kind of store, empty."""
    if store_kind == "sqlite":
        return f"sqlite:///{tmp_path}/timers.db"
    return request.getfixturevalue("server_url")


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


@pytest.fixture
def server_service(tmp_path, nsqd, server_url, topic):
    with Service(tmp_path, nsqd, server_url, topic) as service:
        yield service
