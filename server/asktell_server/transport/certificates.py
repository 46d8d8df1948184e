"""TLS certificates: supplied by the operator, or self-signed and pinned by connection files."""

import ipaddress
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import platformdirs
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from asktell.atomic_write import write_atomically
from asktell.errors import InvalidArgument
from asktell_server.store import studies
from asktell_server.store.database import Database

SERVER_NAME = "asktell"
"""The host name that clients verify, so that the self-signed certificate is valid for any server address."""


@dataclass(frozen=True)
class Certificate:
    chain_path: Path
    key_path: Path

    def validate(self) -> None:
        """Check that both files load and match. gRPC would report only a bind failure."""
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                self.chain_path, self.key_path, password=""
            )
        except OSError as error:
            raise InvalidArgument(
                f"cert, key: {self.chain_path} and {self.key_path} must be a certificate and its key, "
                f"in PEM and without a passphrase ({error.strerror})"
            ) from None

    def create(self, hosts: Iterable[str]) -> None:
        """Write a new key and a self-signed certificate for `hosts`, with CA:FALSE."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
        host_names = dict.fromkeys([SERVER_NAME, "localhost", "127.0.0.1", "::1", *hosts])
        now = datetime.now(UTC)
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=2))  # tolerates clock skew
            .not_valid_after(now + timedelta(days=3653))
            .add_extension(x509.SubjectAlternativeName(map(_to_general_name, host_names)), critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        self.key_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(self.key_path) as temporary_path:
            temporary_path.write_bytes(
                key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            )
        with write_atomically(self.chain_path) as temporary_path:  # last: its existence implies the key's
            temporary_path.write_bytes(certificate.public_bytes(pem))


def _to_general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        pass
    try:
        return x509.DNSName(host.encode("idna").decode())
    except ValueError:
        raise InvalidArgument(f"address: {host!r} is not a host name") from None


def read_certificates_pem(path: Path) -> str:
    """Return the certificates in `path` as PEM, without any private key in the same file."""
    try:
        certificates = x509.load_pem_x509_certificates(path.read_bytes())
    except ValueError:
        raise InvalidArgument(f"ca: {path} contains no PEM certificate") from None
    return "".join(
        certificate.public_bytes(serialization.Encoding.PEM).decode() for certificate in certificates
    )


def locate_self_signed_certificate(database: Database) -> Certificate:
    """Return the paths, which may not exist: next to a SQLite file, else in the user's config directory."""
    if database.sqlite_file:
        path_prefix = database.sqlite_file.path
    else:
        with database.connect() as db:
            path_prefix = platformdirs.user_config_path("asktell") / studies.get_database_uid(db)
    return Certificate(Path(f"{path_prefix}-cert.pem"), Path(f"{path_prefix}-key.pem"))
