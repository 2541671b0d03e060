"""Turns what a library asks of an `ssl.SSLContext` into the host's TLS options, or refuses it.

The functions replace the context's methods of the same names.
"""

import os
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .. import _pem_files
from ..http import ClientCertificate
from .connection import Connection, canonical_name, refusal

_Path = str | os.PathLike[str]


@dataclass
class Loaded:
    """The certificates that have been loaded into a context."""

    trusts_system: bool = False
    authorities: list[str] = field(default_factory=list)
    client_certificate: ClientCertificate | None = None


def loaded(context: Any) -> Loaded:
    record: Loaded = vars(context).setdefault("_loaded", Loaded())
    return record


def load_default_certs(context: Any, purpose: object = None) -> None:
    loaded(context).trusts_system = True


def load_verify_locations(
    context: Any,
    cafile: _Path | None = None,
    capath: _Path | None = None,
    cadata: str | bytes | None = None,
) -> None:
    if capath:
        raise _refusal("a plugin has no folders of certificates; use capwasm.http.pem_file")
    if not (cafile or cadata):
        raise TypeError("cafile or cadata is needed")
    record, texts = loaded(context), []
    if _pem_files.is_system_bundle(cafile):
        record.trusts_system = True
    elif cafile:
        texts.append(_read(cafile))
    if cadata:
        texts.append(cadata if isinstance(cadata, str) else ssl.DER_cert_to_PEM_cert(cadata))
    record.authorities += [text for text in texts if text not in record.authorities]


def load_cert_chain(
    context: Any, certfile: _Path, keyfile: _Path | None = None, password: object = None
) -> None:
    if password is not None:
        raise _refusal("the host takes no encrypted key")
    chain, key = _read(certfile), _read(keyfile or certfile)
    loaded(context).client_certificate = ClientCertificate(chain, key)


def set_ciphers(context: Any, ciphers: str) -> None:
    raise _refusal("the host chooses the ciphers itself")


def wrap_socket(
    context: Any, sock: Connection, *, server_hostname: str | None = None, **_: object
) -> Connection:
    _check_protocol(context)
    record, verify = loaded(context), context.verify_mode != ssl.CERT_NONE
    name = canonical_name(server_hostname or sock.host)
    sock.tls = {
        "verify": verify,
        "server_name": None if name == sock.host else name,
        "client_certificate": record.client_certificate,
    }
    if verify and record.authorities:
        sock.tls |= {"ca": "\n".join(record.authorities), "only_ca": not record.trusts_system}
    return sock


def _check_protocol(context: Any) -> None:
    versions = ssl.TLSVersion
    if (
        context.minimum_version in (versions.TLSv1_3, versions.MAXIMUM_SUPPORTED)
        or context.maximum_version not in (versions.TLSv1_3, versions.MAXIMUM_SUPPORTED)
        or context.options & (ssl.OP_NO_TLSv1_2 | ssl.OP_NO_TLSv1_3)
        or context.protocol not in (ssl.PROTOCOL_TLS, ssl.PROTOCOL_TLS_CLIENT)
    ):
        raise _refusal("the host speaks both TLS 1.2 and 1.3, and a plugin cannot choose")
    if context.verify_flags & ssl.VERIFY_CRL_CHECK_CHAIN:
        raise _refusal("the host checks no revocation lists")
    if context.keylog_filename:
        raise _refusal("the host logs no session keys")


def _read(path: _Path) -> str:
    with suppress(OSError):
        return _pem_files.read(path)
    # The path stays out, since it is often the PEM text itself.
    message = "a plugin has no files; pass capwasm.http.pem_file(text) as the path"
    raise refusal(message, FileNotFoundError)


def _refusal(message: str) -> OSError:
    return refusal(message, ssl.SSLError)


METHODS = (load_default_certs, load_verify_locations, load_cert_chain, set_ciphers, wrap_socket)
