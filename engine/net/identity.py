"""Who a party is: a private key, and a certificate that the other parties pin.

There is no certificate authority. Each party hands its certificate to the others beforehand, and
is recognised by those exact bytes.
"""

import hashlib
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from engine.errors import ConfigError, os_errors_as
from engine.net.passphrase import encode, for_key

log = logging.getLogger("engine.net")

_DAYS = 365
_NOTICE = timedelta(days=30)
_ROLES = {
    ExtendedKeyUsageOID.SERVER_AUTH: "serverAuth",
    ExtendedKeyUsageOID.CLIENT_AUTH: "clientAuth",
}
_TLS_CURVES = ec.SECP256R1, ec.SECP384R1, ec.SECP521R1

_warned_of: set[bytes] = set()


@dataclass(frozen=True)
class Identity:
    """The paths of a party's own certificate and key, both PEM."""

    certificate: Path
    key: Path

    @classmethod
    def named(cls, name: str, directory: str | os.PathLike[str]) -> "Identity":
        return cls(Path(directory, f"{name}.crt"), Path(directory, f"{name}.key"))

    def check(self) -> bytes:
        """Make sure that this identity can be used today, and return its certificate as DER."""
        certificate = _load_certificate(self.certificate)
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if datetime.now(UTC) > end:
            raise ConfigError(
                f"The certificate {self.certificate} expired on {end:%Y-%m-%d}. Make a new one "
                "with `hushring keygen`, and give it to the other parties."
            )
        if datetime.now(UTC) < start:
            raise ConfigError(
                f"The certificate {self.certificate} is not valid before "
                f"{start:%Y-%m-%d %H:%M} UTC. Is this machine's clock right?"
            )
        if _load_key(self.key).public_key() != certificate.public_key():
            raise ConfigError(
                f"The key {self.key} does not match the certificate {self.certificate}."
            )
        return certificate.public_bytes(serialization.Encoding.DER)


def write_identity(
    name: str, directory: str | os.PathLike[str], days: int = _DAYS, passphrase: str | None = None
) -> Identity:
    """Write a new NAME.crt and NAME.key, never over existing files. A passphrase locks the key."""
    if not name or not name.isprintable() or "/" in name:
        raise ConfigError(f"{name!r} cannot name an identity, since it must also name a file.")
    identity = Identity.named(name, directory)
    certificate_text, key_text = _generate(name, days, passphrase)
    _create_all([(identity.key, key_text, 0o600), (identity.certificate, certificate_text, 0o644)])
    return identity


@contextmanager
def throwaway_identity(name: str) -> Iterator[Identity]:
    """OpenSSL reads keys only from files. Where Python can, it keeps these in memory.

    It is valid as long as any other, since a link that heals shows it again.
    """
    with ExitStack() as stack:
        if sys.platform == "linux" and hasattr(os, "memfd_create"):  # conda's Python lacks it.
            paths = []
            for text in _generate(name, _DAYS):
                stack.callback(os.close, descriptor := os.memfd_create("identity"))
                os.write(descriptor, text)
                paths.append(Path(f"/proc/self/fd/{descriptor}"))
            yield Identity(*paths)
        else:
            yield write_identity(name, stack.enter_context(tempfile.TemporaryDirectory()))


def read_certificate(path: str | os.PathLike[str]) -> bytes:
    """The certificate in a PEM file, as DER, unless TLS 1.3 has no use for it."""
    certificate = _load_certificate(Path(path))
    if fault := _fault(certificate):
        raise ConfigError(f"TLS cannot use {path}: {fault}. Make another with `hushring keygen`.")
    return certificate.public_bytes(serialization.Encoding.DER)


def roles_of(der: bytes) -> set[str]:
    """Which of serverAuth, to answer calls, and clientAuth, to dial, a certificate allows."""
    for extension in x509.load_der_x509_certificate(der).extensions:
        if isinstance(extension.value, x509.ExtendedKeyUsage):
            return {role for usage, role in _ROLES.items() if usage in extension.value}
    return set(_ROLES.values())


def fingerprint(der: bytes) -> str:
    """A certificate's SHA-256, written as `openssl x509 -fingerprint -sha256` writes it."""
    return hashlib.sha256(der).digest().hex(":").upper()


def warn_if_ending(owner: str, der: bytes) -> None:
    """Log, once in a process, that a certificate in use has under 30 days left."""
    end = x509.load_der_x509_certificate(der).not_valid_after_utc
    if end - datetime.now(UTC) < _NOTICE and der not in _warned_of:
        _warned_of.add(der)
        log.warning(
            "%s's certificate expires on %s UTC. Before then %s must make a new one with "
            "`hushring keygen`, and give it to the others.",
            owner,
            f"{end:%Y-%m-%d at %H:%M}",
            owner,
        )


def _fault(certificate: x509.Certificate) -> str | None:
    try:
        key, extensions = certificate.public_key(), certificate.extensions
    except (ValueError, UnsupportedAlgorithm, x509.DuplicateExtension):
        return "its key or one of its extensions cannot be read"
    if not (
        isinstance(key, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey)
        or (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, _TLS_CURVES))
        or (isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048)
    ):
        return "its key is not P-256, P-384, P-521, Ed25519, Ed448, or RSA of 2,048 bits or more"
    for extension in extensions:
        if isinstance(usage := extension.value, x509.KeyUsage) and not usage.digital_signature:
            return "its key usage lacks digitalSignature"
        if isinstance(extension.value, x509.UnrecognizedExtension) and extension.critical:
            return f"it has the unknown critical extension {extension.oid.dotted_string}"
    return None


def _generate(name: str, days: int, passphrase: str | None = None) -> tuple[bytes, bytes]:
    """A certificate and its key, as PEM."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if passphrase is not None:
        encryption = serialization.BestAvailableEncryption(encode(passphrase))
    text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, encryption)
    return _self_signed(name, key, days).public_bytes(pem), text


def _self_signed(name: str, key: ec.EllipticCurvePrivateKey, days: int) -> x509.Certificate:
    # OpenSSL looks trusted certificates up by subject, so no two may share one.
    subject = x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, name.encode()[:64].decode(errors="ignore")),
            x509.NameAttribute(NameOID.SERIAL_NUMBER, secrets.token_hex(8)),
        ]
    )
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # A peer's clock may be behind ours.
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )


def _create_all(files: list[tuple[Path, bytes, int]]) -> None:
    """Create every file with its content and mode, or none of them."""
    created: list[Path] = []
    for path, content, mode in files:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                created.append(path)
                file.write(content)
        except OSError as error:
            for ours in created:
                ours.unlink()
            if isinstance(error, FileExistsError) and path.parent.is_dir():
                raise ConfigError(f"{path} already exists, and is left as it is.") from None
            raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None


def _load_certificate(path: Path) -> x509.Certificate:
    text = _read(path, "certificate")
    try:
        return x509.load_pem_x509_certificate(text)
    except (ValueError, x509.InvalidVersion):
        what = "a private key, not" if b"PRIVATE KEY" in text else "not"
        raise ConfigError(f"{path} is {what} a certificate in PEM format.") from None


def _load_key(path: Path) -> PrivateKeyTypes:
    text = _read(path, "key")
    try:
        return serialization.load_pem_private_key(text, password=None)
    except TypeError:  # It is encrypted.
        pass
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError(f"{path} is not a private key in PEM format.") from None
    try:
        return serialization.load_pem_private_key(text, for_key(path))
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError(f"The passphrase does not open the key {path}.") from None


def _read(path: Path, what: str) -> bytes:
    with os_errors_as(ConfigError, f"Cannot read the {what} {path}"):
        return Path(path).read_bytes()
