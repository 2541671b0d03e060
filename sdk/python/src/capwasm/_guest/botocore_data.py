"""Builds in the descriptions of AWS services, which botocore would read from files.

Those of all services exceed the size limit of a plugin. A service is therefore built in if its name
is a string in the author's code, as in `boto3.client("ec2")`.
"""

import ast
import gzip
import json
import sys
from pathlib import Path
from typing import Any

_loaders: Any = sys.modules["botocore.loaders"]

_documents: dict[str, bytes] = {}
"""The documents by botocore's names for them, such as `ec2/2016-11-15/service-2`.

They stay in gzip. Parsing them during the build would add tens of megabytes to the snapshot.
"""


def build_in(project: str) -> None:
    """Reads the documents, and makes botocore's `Loader` use them in place of files."""
    named = _strings_in(project)
    for package in filter(None, map(sys.modules.get, ("botocore", "boto3"))):
        root = Path(str(package.__file__)).with_name("data")
        for entry in root.iterdir():
            if entry.is_file():
                _add(root, entry)
            elif entry.name in named:
                for path in entry.glob("*/*"):
                    _add(root, path)
    for method in (list_available_services, list_api_versions, load_data_with_path):
        setattr(_loaders.Loader, method.__name__, _loaders.instance_cache(method))
    _loaders.UnknownServiceError.fmt += (
        ". A plugin has only the services whose names are strings in its own code"
    )


def list_available_services(_: Any, type_name: str) -> list[str]:
    return sorted({service for service, _version in _versions(type_name)})


def list_api_versions(_: Any, service_name: str, type_name: str) -> list[str]:
    found = sorted(version for service, version in _versions(type_name) if service == service_name)
    if not found:
        raise _loaders.DataNotFoundError(data_path=service_name)
    return found


def load_data_with_path(loader: Any, name: str) -> tuple[Any, str]:
    if name not in _documents:
        raise _loaders.DataNotFoundError(data_path=name)
    return json.loads(gzip.decompress(_documents[name])), f"{loader.BUILTIN_DATA_PATH}/{name}"


def _versions(type_name: str) -> list[list[str]]:
    """Returns the service and the version of each document of this type."""
    return [name.split("/")[:2] for name in _documents if name.endswith(f"/{type_name}")]


def _add(root: Path, path: Path) -> None:
    name, is_json, _ = str(path.relative_to(root)).rpartition(".json")
    if is_json and not path.name.startswith("examples-"):
        data = path.read_bytes()
        _documents[name] = data if path.suffix == ".gz" else gzip.compress(data, 1)


def _strings_in(project: str) -> set[str]:
    paths = (getattr(module, "__file__", None) or "" for module in [*sys.modules.values()])
    trees = (ast.parse(Path(path).read_bytes()) for path in paths if path.startswith(project))
    constants = (node for tree in trees for node in ast.walk(tree) if type(node) is ast.Constant)
    return {node.value for node in constants if isinstance(node.value, str)}
