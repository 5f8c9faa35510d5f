"""A throw-away certificate authority for TLS tests."""

import datetime
import ipaddress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


class Identity(NamedTuple):
    cert: Path
    key: Path


class Authority:
    """`cert` is the path of the CA's certificate. Make a second one to get a wrong CA."""

    def __init__(self, directory, name="ca"):
        self._directory = Path(directory) / name
        self._directory.mkdir(parents=True)
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        # No key usage, as from a plain `openssl req -x509`. Python 3.13 refuses that by default.
        self.cert = self._issue(name, self._key, x509.BasicConstraints(ca=True, path_length=0)).cert

    def server(self, names=("localhost",), addresses=("127.0.0.1",)):
        hosts = [x509.DNSName(name) for name in names]
        hosts += [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses]
        return self._issue(
            "-".join(["server", *names, *addresses]),
            ec.generate_private_key(ec.SECP256R1()),
            x509.SubjectAlternativeName(hosts),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        )

    def client(self, name="client"):
        return self._issue(
            name,
            ec.generate_private_key(ec.SECP256R1()),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]),
        )

    def _issue(self, name, key, *extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, self._name)]),
            subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)]),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - day,
            not_valid_after=now + day,
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))

        pem = serialization.Encoding.PEM
        files = Identity(self._directory / f"{name}.pem", self._directory / f"{name}.key")
        files.cert.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        files.key.write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return files
