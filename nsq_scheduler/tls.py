"""Client TLS from settings that hold either a path or PEM text."""

import atexit
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from pydantic import SecretStr

from .errors import Misconfigured


def client_context(
    names: str, ca: str | None, cert: str | None, key: SecretStr | None, verify_name: bool = True
) -> ssl.SSLContext:
    """A context that always verifies the chain. `names` labels an error."""
    if not (verify_name or ca):
        # A public CA signs for anyone, so the name is all that tells its servers apart.
        raise Misconfigured(f"{names}: the name may go unchecked only with a CA of your own")
    try:
        with _as_file(ca) if ca else nullcontext() as path:
            context = ssl.create_default_context(cafile=path)
        if cert:
            with _as_file(cert, key.get_secret_value() if key else None) as identity:
                context.load_cert_chain(identity, password="")
    except (OSError, ValueError) as error:
        # Only the cause: the file name in an OSError could be a mistyped key.
        raise Misconfigured(f"{names}: {getattr(error, 'strerror', None) or error}") from None
    context.check_hostname = verify_name
    # From Python 3.13 this is on, and refuses a CA made by a plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def lasting_file(*values: str | None) -> str:
    """The path of a private file that holds them until this process ends."""
    files = ExitStack()
    atexit.register(files.close)
    return files.enter_context(_as_file(*values))


@contextmanager
def _as_file(*values: str | None) -> Iterator[str]:
    """The ssl module takes a key, or a bundle with comments in any language, only from a file."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\n".join(_pem(value) for value in values if value))
        file.flush()
        yield file.name


def _pem(value: str) -> bytes:
    if "-----BEGIN" in value:
        return value.replace("\\n", "\n").encode()  # An environment file holds it on one line.
    return Path(value).read_bytes()
