"""From a URL to the user's database."""

from pydantic import SecretStr, TypeAdapter, ValidationError
from sqlalchemy import URL

from ...errors import Misconfigured
from ...settings import Settings
from ...tls import client_context
from ..connect import (
    EXPECTED_URL,
    POSTGRES_SCHEMES,
    postgres_extra,
    read_url,
    store_tls,
    store_url,
    with_tls_files,
)
from .database import UserDatabase
from .mysql import MySql
from .sqlite import Sqlite

_TLS_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key")


def database_at(address: str | URL) -> UserDatabase:
    """Raises Misconfigured."""
    url = read_url(address, EXPECTED_URL)
    backend = url.get_backend_name()
    if url.database in (None, "", ":memory:"):
        raise Misconfigured(EXPECTED_URL)
    verify_name = _verifies_name(url)
    url = url.difference_update_query(["ssl_verify_name"])
    if backend in POSTGRES_SCHEMES:
        return _postgres(url, verify_name)
    if backend not in ("mysql", "mariadb", "sqlite"):
        raise Misconfigured(EXPECTED_URL)
    if options := url.query.keys() - {"unix_socket", "charset", *_TLS_OPTIONS}:
        raise Misconfigured(f"unknown option {min(options)!r}; for TLS, give ssl_ca")
    if backend == "sqlite":
        return Sqlite(url)
    ca, cert, key = (url.normalized_query.get(name, [""])[0] for name in _TLS_OPTIONS)
    if not (ca or cert or key):
        return MySql(url, None)
    names = ", ".join(_TLS_OPTIONS)
    return MySql(url, client_context(names, ca, cert, SecretStr(key), verify_name))


def schedulers_database(settings: Settings) -> UserDatabase:
    url = store_url(settings)
    if url.get_backend_name() in POSTGRES_SCHEMES:
        return _postgres(with_tls_files(url, settings), settings.sql_verify_name)
    return Sqlite(url) if url.get_backend_name() == "sqlite" else MySql(url, store_tls(settings))


def _verifies_name(url: URL) -> bool:
    try:
        verify = TypeAdapter(bool).validate_python(url.query.get("ssl_verify_name", True))
    except ValidationError:
        raise Misconfigured("ssl_verify_name should be true or false") from None
    if not (verify or url.query.get("ssl_ca")):
        raise Misconfigured("ssl_verify_name may be false only with a CA of your own in ssl_ca")
    return verify


def _postgres(url: URL, verify_name: bool) -> UserDatabase:
    with postgres_extra():
        from .postgres import Postgres
    return Postgres(url, verify_name)
