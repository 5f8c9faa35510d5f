"""Chooses the dialect that the settings name."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ..errors import Misconfigured
from ..settings import Settings
from ..tls import client_context, lasting_file
from .dialects.dialect import Dialect
from .dialects.mysql import MySQL
from .dialects.sqlite import SQLite

POSTGRES_SCHEMES = ("postgresql", "postgres")
EXPECTED_URL = (
    "expected mysql:// or postgresql://user:password@host:port/database, or sqlite:///file"
)


def dialect_for(settings: Settings) -> Dialect:
    url = store_url(settings)
    kind = url.get_backend_name()
    if kind == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise Misconfigured("SQL_URL: name a file, as in sqlite:///timers.db")
        return SQLite(url.database)
    if kind in POSTGRES_SCHEMES:
        with postgres_extra():
            from .dialects.postgres import Postgres
        return Postgres(
            with_tls_files(url, settings), settings.sql_verify_name, settings.sql_max_connections
        )
    if kind not in ("mysql", "mariadb"):
        raise Misconfigured(
            f"SQL_URL: {kind} is not supported; use mysql://, postgresql:// or sqlite:///"
        )
    # Ignoring an option such as ssl_ca would connect in plaintext.
    if options := url.query.keys() - {"unix_socket", "charset"}:
        raise Misconfigured(f"SQL_URL: unknown option {min(options)!r}; for TLS, set SQL_CA")
    return MySQL(url, store_tls(settings), settings.sql_max_connections)


@contextmanager
def postgres_extra() -> Iterator[None]:
    """Around an import that needs the driver."""
    try:
        yield
    except ImportError:
        raise Misconfigured("PostgreSQL needs: pip install 'nsq-scheduler[postgres]'") from None


def with_tls_files(url: URL, settings: Settings) -> URL:
    """The TLS settings as options of the URL, for a driver that takes only files."""
    if not store_tls(settings):
        return url
    if "sslmode" in url.query:  # It could turn the checks off.
        raise Misconfigured("SQL_URL: leave out sslmode, which SQL_CA and SQL_VERIFY_NAME decide")
    files = {"ssl_ca": lasting_file(settings.sql_ca) if settings.sql_ca else "system"}
    if cert := settings.sql_client_cert:
        key = settings.sql_client_key and settings.sql_client_key.get_secret_value()
        files["ssl_cert"] = files["ssl_key"] = lasting_file(cert, key or None)
    return url.update_query_dict(files)


def store_tls(settings: Settings) -> ssl.SSLContext | None:
    if settings.sql_verify_name and not (settings.sql_ca or settings.sql_client_cert):
        return None
    return client_context(
        "SQL_CA, SQL_CLIENT_CERT or SQL_CLIENT_KEY",
        settings.sql_ca,
        settings.sql_client_cert,
        settings.sql_client_key,
        settings.sql_verify_name,
    )


def store_url(settings: Settings) -> URL:
    url = _url(settings)
    if url.database or url.get_backend_name() == "sqlite":
        return url
    return url.set(database=settings.sql_db)


def _url(settings: Settings) -> URL:
    if settings.sql_url is None:
        password = settings.sql_password.get_secret_value()
        return URL.create(
            "mysql", settings.sql_user, password, settings.sql_host, settings.sql_port
        )
    expected = f"SQL_URL: {EXPECTED_URL}"
    return read_url(settings.sql_url.get_secret_value(), expected)


def read_url(address: str | URL, expected: str) -> URL:
    """Raises Misconfigured, with `expected` and no part of the address."""
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise Misconfigured(expected) from None
    # The rest of the password would pass for the host, which errors and the API show.
    if url.password is not None and "@" in f"{url.host}{url.database}":
        raise Misconfigured(f"{expected}; in a password, write @ as %40")
    return url
