"""Passwords, TLS and servers that will not do, on a MariaDB that restarts with other flags."""

import pytest
from sqlalchemy import make_url

from nsq_scheduler.errors import Misconfigured
from nsq_scheduler.settings import Settings
from nsq_scheduler.store.store import Store
from tests.conftest import unique_name
from tests.support.certs import Authority
from tests.support.servers import MariaDB
from tests.support.service import Service

from .tools import assert_works, refusal

pytestmark = pytest.mark.own_mariadb


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with MariaDB(tmp_path_factory.mktemp("mariadb")) as server:
        for account in (
            "accented IDENTIFIED BY 'pässwörd ☃@:/%'",
            "blank",
            "certified IDENTIFIED BY 'secret' REQUIRE X509",
        ):
            server.query(f"CREATE USER {account}")
            server.query(f"GRANT ALL ON *.* TO {account.split()[0]}")
        yield server


@pytest.fixture
def service(tmp_path, nsqd, server, topic):
    with Service(tmp_path, nsqd, "", topic) as service:
        service.settings |= {"SQL_HOST": "127.0.0.1", "SQL_PORT": server.port, "SQL_DB": topic}
        service.settings |= {"SQL_USER": server.user, "SQL_PASSWORD": server.password}
        yield service


def restart(server, *flags):
    if flags != server.flags:
        server.stop()
        server.flags = flags
        server.start()


@pytest.fixture(scope="module")
def tls_flags(ca):
    identity = ca.server(names=())
    return f"--ssl-cert={identity.cert}", f"--ssl-key={identity.key}", f"--ssl-ca={ca.cert}"


def test_a_wrong_password_gives_one_clear_line(service, server):
    restart(server)
    line = refusal(service.daemon(wait=False, SQL_PASSWORD="hunter2"))
    assert "Access denied" in line and "SQL_PASSWORD" in line and "hunter2" not in line


@pytest.mark.parametrize(("user", "password"), [("accented", "pässwörd ☃@:/%"), ("blank", "")])
def test_unusual_passwords_work(service, server, user, password):
    restart(server)
    service.daemon(SQL_USER=user, SQL_PASSWORD=password)
    assert_works(service)


@pytest.mark.parametrize(
    ("option", "cure"), [("PASSWORD EXPIRE", "has expired"), ("ACCOUNT LOCK", "unlock the account")]
)
async def test_an_unusable_account_is_a_wrong_setting(mariadb, mysql_url, option, cure):
    user = unique_name()
    mariadb.query(f"CREATE USER {user} IDENTIFIED BY 'secret' {option}")
    url = make_url(mysql_url).set(username=user, password="secret")
    with pytest.raises(Misconfigured, match=cure):
        await Store(Settings(sql_url=url.render_as_string(hide_password=False))).open()
    mariadb.query(f"DROP USER {user}")


def test_a_server_without_tls_is_refused(service, server, ca):
    restart(server)
    assert "the server does not offer it" in refusal(service.daemon(wait=False, SQL_CA=ca.cert))


@pytest.mark.parametrize("form", [str, lambda path: path.read_text()], ids=["path", "text"])
def test_tls_with_a_client_certificate(service, server, ca, tls_flags, form):
    restart(server, *tls_flags)
    client = ca.client()
    service.daemon(
        SQL_USER="certified",
        SQL_PASSWORD="secret",
        SQL_CA=form(ca.cert),
        SQL_CLIENT_CERT=form(client.cert),
        SQL_CLIENT_KEY=form(client.key),
    )
    assert_works(service)


def test_tls_that_does_not_check_out_is_refused(service, server, ca, tls_flags, tmp_path):
    restart(server, *tls_flags)
    wrong_ca = service.daemon(wait=False, SQL_CA=Authority(tmp_path, "other").cert)
    wrong_name = service.daemon(wait=False, SQL_CA=ca.cert, SQL_HOST="localhost")
    anonymous = service.daemon(
        wait=False, SQL_CA=ca.cert, SQL_USER="certified", SQL_PASSWORD="secret"
    )
    assert "SQL_CA" in refusal(wrong_ca) and "certificate" in refusal(wrong_ca)
    assert "not valid for 'localhost'" in refusal(wrong_name)
    assert "Access denied" in refusal(anonymous)


async def test_a_server_that_requires_tls_is_a_wrong_setting(server, tls_flags):
    restart(server, *tls_flags)
    with server.connect() as admin:
        admin.query("SET GLOBAL require_secure_transport = ON")
        try:
            with pytest.raises(Misconfigured, match="set SQL_CA"):
                await Store(Settings(sql_url=server.url())).open()
        finally:
            admin.query("SET GLOBAL require_secure_transport = OFF")


def test_the_ca_can_be_verified_alone(service, server, ca, tls_flags, tmp_path):
    restart(server, *tls_flags)
    service.settings |= {"SQL_HOST": "localhost", "SQL_VERIFY_NAME": "false"}
    wrong_ca = service.daemon(wait=False, SQL_CA=Authority(tmp_path, "other").cert)
    no_ca = service.daemon(wait=False)
    assert "certificate" in refusal(wrong_ca)
    assert "only with a CA of your own" in refusal(no_ca)
    service.daemon(SQL_CA=ca.cert)
    assert_works(service)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--version=10.5.9-MariaDB"], "10.5.9-MariaDB; MariaDB 10.6 or MySQL 8.0 is the least"),
        (["--log-bin=log", "--binlog-format=STATEMENT"], "binlog_format is STATEMENT"),
    ],
    ids=["too old", "statement log"],
)
def test_a_server_that_cannot_keep_the_guarantees_is_refused(service, server, flags, cause):
    restart(server, *flags)
    assert cause in refusal(service.daemon(wait=False))


def test_a_timer_over_max_allowed_packet_is_rejected_alone(service, server):
    restart(server, "--max-allowed-packet=1M")
    daemon = service.daemon()

    def sized(name, size):
        action = {"type": "publish", "topic": f"{service.topic}.large", "text": "x" * size}
        return service.start(name, {"after": 0}, action=action)

    large = service.tap(f"{service.topic}.large")
    replies = service.ask(sized("a", 10), sized("over", 600_000), sized("z", 400_000))
    assert [reply["status"] for reply in replies] == ["applied", "rejected", "applied"]
    assert "max_allowed_packet" in replies[1]["error"]["message"]
    service.send(*(sized(f"t{n}", 400_000) for n in range(5)))
    assert sorted(len(message.body) for message in large.wait(7)) == [10] + [400_000] * 6
    assert "database unavailable" not in daemon.log


def test_check_tries_the_account(service, server):
    restart(server)
    server.query(f"CREATE DATABASE {service.topic}")
    server.query("CREATE USER reader")
    server.query(f"GRANT SELECT ON {service.topic}.* TO reader")

    def check():
        checker = service.daemon("check", wait=False, SQL_USER="reader", SQL_PASSWORD="")
        return checker.wait(), "command denied" in checker.log

    assert check() == (1, True)
    assert service.daemon("migrate", wait=False).wait() == 0
    assert check() == (1, True)
    server.query(f"GRANT INSERT, UPDATE, DELETE ON {service.topic}.* TO reader")
    assert check() == (0, False)
