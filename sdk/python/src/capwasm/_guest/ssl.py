"""Takes the place of the module `ssl`, which this interpreter lacks. The host makes the handshakes.

It is loaded under that name, so its imports are absolute. It has what HTTP clients use.
"""

import base64
import enum
from typing import Any

from capwasm._libraries import tls
from capwasm._libraries.connection import refusal

# urllib3 refuses to work with anything else.
OPENSSL_VERSION = "OpenSSL 3.0.0, as played by the capwasm host"
OPENSSL_VERSION_INFO = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
HAS_ALPN = HAS_SNI = HAS_NEVER_CHECK_COMMON_NAME = True

PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLSv1_2 = 5
PROTOCOL_TLS_CLIENT = 16
SSL_ERROR_SSL = 1

OP_NO_SSLv2 = 0
OP_NO_TICKET = 1 << 14
OP_NO_COMPRESSION = 1 << 17
OP_NO_SSLv3 = 1 << 25
OP_NO_TLSv1 = 1 << 26
OP_NO_TLSv1_2 = 1 << 27
OP_NO_TLSv1_1 = 1 << 28
OP_NO_TLSv1_3 = 1 << 29

VERIFY_DEFAULT = 0
VERIFY_CRL_CHECK_LEAF = 4
VERIFY_CRL_CHECK_CHAIN = 12
VERIFY_X509_STRICT = 1 << 5
VERIFY_X509_PARTIAL_CHAIN = 1 << 19


class VerifyMode(enum.IntEnum):
    CERT_NONE = 0
    CERT_OPTIONAL = 1
    CERT_REQUIRED = 2


CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = VerifyMode


class TLSVersion(enum.IntEnum):
    MINIMUM_SUPPORTED = -2
    MAXIMUM_SUPPORTED = -1
    TLSv1 = 0x301
    TLSv1_1 = 0x302
    TLSv1_2 = 0x303
    TLSv1_3 = 0x304


class Purpose(enum.Enum):
    SERVER_AUTH = enum.auto()
    CLIENT_AUTH = enum.auto()


class SSLError(OSError):
    def __str__(self) -> str:
        return self.strerror or super().__str__()


class SSLCertVerificationError(SSLError, ValueError):
    pass


CertificateError = SSLCertVerificationError


# Libraries name the next classes in `except` clauses and type checks. Nothing here makes one.
class SSLEOFError(SSLError):
    pass


class SSLSyscallError(SSLError):
    pass


class SSLWantReadError(SSLError):
    pass


class SSLWantWriteError(SSLError):
    pass


class SSLSocket:
    pass


class SSLObject:
    pass


class SSLContext:
    """Records a library's options, which `tls.wrap_socket` honours or refuses."""

    def __init__(self, protocol: int = PROTOCOL_TLS) -> None:
        self.protocol = protocol
        self.check_hostname = protocol == PROTOCOL_TLS_CLIENT
        self.verify_mode = CERT_REQUIRED if self.check_hostname else CERT_NONE
        self.minimum_version = TLSVersion.TLSv1_2
        self.maximum_version = TLSVersion.MAXIMUM_SUPPORTED
        self.options = 0
        self.verify_flags = VERIFY_DEFAULT
        self.keylog_filename = None
        self.post_handshake_auth = None
        self.hostname_checks_common_name = False

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # As in the real module, names cannot be checked without verifying the certificate.
        if name == "check_hostname" and value and not getattr(self, "verify_mode", True):
            self.verify_mode = CERT_REQUIRED

    def set_alpn_protocols(self, protocols: list[str]) -> None:
        if "http/1.1" not in protocols:
            raise refusal("the host speaks only HTTP/1.1", SSLError)

    load_default_certs = set_default_verify_paths = tls.load_default_certs
    load_verify_locations = tls.load_verify_locations
    load_cert_chain = tls.load_cert_chain
    set_ciphers = tls.set_ciphers

    def wrap_socket(self, sock: Any, **options: Any) -> Any:
        record = tls.loaded(self)
        if self.verify_mode != CERT_NONE and not (record.trusts_system or record.authorities):
            raise refusal("this SSLContext trusts no authority", SSLCertVerificationError)
        return tls.wrap_socket(self, sock, **options)


def create_default_context(
    purpose: Purpose = Purpose.SERVER_AUTH,
    *,
    cafile: str | None = None,
    capath: str | None = None,
    cadata: str | bytes | None = None,
) -> SSLContext:
    context = SSLContext(PROTOCOL_TLS_CLIENT)
    if cafile or capath or cadata:
        context.load_verify_locations(cafile, capath, cadata)
    else:
        context.load_default_certs()
    return context


def _create_unverified_context() -> SSLContext:
    return SSLContext()


_create_default_https_context = create_default_context


def DER_cert_to_PEM_cert(certificate: bytes) -> str:  # noqa: N802 - the real module's name.
    lines = base64.encodebytes(certificate).decode()
    return f"-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n"
