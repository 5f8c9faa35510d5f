"""Client TLS from settings that hold either a path or PEM text."""

import ssl
import tempfile
from pathlib import Path

from pydantic import SecretStr

from .errors import Misconfigured


def client_context(
    names: str, ca: str | None, cert: str | None, key: SecretStr | None
) -> ssl.SSLContext:
    """A context that verifies the chain and the host name. `names` labels an error."""
    try:
        context = ssl.create_default_context(cadata=_pem(ca) if ca else None)
        if cert:
            # The ssl module reads a client certificate only from a file.
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(f"{_pem(cert)}\n{_pem(key.get_secret_value()) if key else ''}")
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (OSError, ValueError) as error:
        # Only the cause: the file name in an OSError could be a mistyped key.
        raise Misconfigured(f"{names}: {getattr(error, 'strerror', None) or error}") from None
    return context


def _pem(value: str) -> str:
    if "-----BEGIN" in value:
        return value.replace("\\n", "\n")  # An environment file holds it on one line.
    return Path(value).read_text()
