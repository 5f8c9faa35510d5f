"""Chooses the dialect that the settings name."""

import ssl

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from ..errors import Misconfigured
from ..settings import Settings
from ..tls import client_context
from .dialects.dialect import Dialect
from .dialects.mysql import MySQL
from .dialects.sqlite import SQLite


def dialect_for(settings: Settings) -> Dialect:
    url = store_url(settings)
    kind = url.get_backend_name()
    if kind == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise Misconfigured("SQL_URL: name a file, as in sqlite:///timers.db")
        return SQLite(url.database)
    if kind not in ("mysql", "mariadb"):
        raise Misconfigured(f"SQL_URL: {kind} is not supported; use mysql:// or sqlite:///")
    # Ignoring an option such as ssl_ca would connect in plaintext.
    if options := url.query.keys() - {"unix_socket", "charset"}:
        raise Misconfigured(f"SQL_URL: unknown option {min(options)!r}; for TLS, set SQL_CA")
    return MySQL(url, store_tls(settings), settings.sql_max_connections)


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
    expected = "SQL_URL: expected mysql://user:password@host:port/database or sqlite:///file"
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
