"""Stands in for the files of certificates and keys that client libraries ask for."""

import os

_SYSTEM_BUNDLES = ("/certifi/cacert.pem", "/botocore/cacert.pem")

_texts_by_path: dict[str, str] = {}


def add(text: str) -> str:
    """Returns a path that stands for this text."""
    known = (path for path, other in _texts_by_path.items() if other == text)
    path = next(known, f"/capwasm/{len(_texts_by_path)}.pem")
    _texts_by_path[path] = text
    return path


def is_system_bundle(path: object) -> bool:
    """Reports whether this is a library's list of public authorities, which the host's replaces."""
    return str(path).endswith(_SYSTEM_BUNDLES)


def exists(path: object) -> bool:
    return str(path) in _texts_by_path or is_system_bundle(path)


def read(path: str | os.PathLike[str]) -> str:
    """Returns the text that a path stands for, or that of a real file, which a build can read."""
    if str(path) in _texts_by_path:
        return _texts_by_path[str(path)]
    with open(path, encoding="utf-8") as file:
        return file.read()
