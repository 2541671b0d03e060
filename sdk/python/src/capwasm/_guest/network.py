"""Takes sockets away from a plugin, and connects the HTTP clients that it imports to the host."""

import _socket
import importlib
import importlib.util
import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from typing import NoReturn

_LOOKUPS = ("getaddrinfo", "gethostbyaddr", "gethostbyname", "gethostbyname_ex", "getnameinfo")

# These packages import those modules only on first use, when a pass has no files to read them from.
_LATE_IMPORTS = {
    "urllib.request": ("email.utils", "http.cookiejar", "mimetypes"),
    "requests": ("netrc",),
    "httpx": ("certifi", "httpcore", "netrc", "ssl"),
    "boto3": (
        *("boto3.dynamodb.table", "boto3.dynamodb.transform", "boto3.s3.inject"),
        *("boto3.ec2.createtags", "boto3.ec2.deletetags"),
    ),
}


def before_plugin_import() -> None:
    """Makes sockets and lookups raise `OSError`, where WASI's would trap, and provides `ssl`."""
    for name in _LOOKUPS:
        setattr(_socket, name, _refuse)
    members = {"__init__": _refuse, "__slots__": ()}
    vars(_socket)["socket"] = type("socket", (_socket.socket,), members)
    sys.meta_path.insert(0, _SslFinder)


def after_plugin_import(project: str) -> None:
    """Completes the libraries that the plugin has imported. Without any, it adds nothing."""
    for package, modules in _LATE_IMPORTS.items():
        for name in modules if package in sys.modules else ():
            importlib.import_module(name)
    if detector := sys.modules.get("charset_normalizer.constant"):
        _import_codecs(detector.IANA_SUPPORTED)
    if certifi := sys.modules.get("certifi"):
        certifi.where()  # It looks for its file only once.
    if "botocore.loaders" in sys.modules:
        from . import botocore_data

        botocore_data.build_in(project)
    if "http.client" in sys.modules or "httpcore" in sys.modules:
        from .._libraries.seams import replacements

        for owner, name, value in replacements():
            setattr(owner, name, value)
    sys.meta_path.remove(_SslFinder)


def _import_codecs(names: list[str]) -> None:
    """Imports the codecs with which requests tries to decode a text that names no charset."""
    for name in names:
        with suppress(ImportError):  # A few exist only on Windows.
            importlib.import_module(f"encodings.{name}")


def _refuse(*_: object, **__: object) -> NoReturn:
    raise OSError(
        "a plugin has no sockets and cannot look up names; in a pass, send HTTP with capwasm.http, "
        "urllib, requests, httpx.Client or boto3"
    )


class _SslFinder:
    @staticmethod
    def find_spec(name: str, *_: object) -> ModuleSpec | None:
        path = os.path.join(os.path.dirname(__file__), "ssl.py")
        return importlib.util.spec_from_file_location(name, path) if name == "ssl" else None
