"""From a URL to the user's database."""

from pydantic import SecretStr
from sqlalchemy import URL

from ...errors import Misconfigured
from ...settings import Settings
from ...tls import client_context
from ..connect import read_url, store_tls, store_url
from .database import UserDatabase
from .mysql import MySql
from .sqlite import Sqlite

_EXPECTED = "expected mysql:// or postgresql://user:password@host:port/database, or sqlite:///file"
_TLS_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key")


def database_at(address: str | URL) -> UserDatabase:
    """Raises Misconfigured."""
    url = read_url(address, _EXPECTED)
    backend = url.get_backend_name()
    if url.database in (None, "", ":memory:"):
        raise Misconfigured(_EXPECTED)
    if backend in ("postgresql", "postgres"):
        return _postgres(url)
    if backend not in ("mysql", "mariadb", "sqlite"):
        raise Misconfigured(_EXPECTED)
    if options := url.query.keys() - {"unix_socket", "charset", *_TLS_OPTIONS}:
        raise Misconfigured(f"unknown option {min(options)!r}; for TLS, give ssl_ca")
    if backend == "sqlite":
        return Sqlite(url)
    ca, cert, key = (url.normalized_query.get(name, [""])[0] for name in _TLS_OPTIONS)
    if not (ca or cert or key):
        return MySql(url, None)
    return MySql(url, client_context(", ".join(_TLS_OPTIONS), ca, cert, SecretStr(key)))


def schedulers_database(settings: Settings) -> UserDatabase:
    url = store_url(settings)
    return Sqlite(url) if url.get_backend_name() == "sqlite" else MySql(url, store_tls(settings))


def _postgres(url: URL) -> UserDatabase:
    try:
        from .postgres import Postgres
    except ImportError:
        raise Misconfigured("PostgreSQL needs: pip install 'nsq-scheduler[postgres]'") from None
    return Postgres(url)
