"""The first module that a build imports. It caches the bytecode of all that are imported later.

componentize-py unpacks the standard library anew for each build, so Python's own cache does not
help there. That cache also goes by whole seconds, and would miss the second of two quick saves.
"""

import marshal
import os
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType

# The build mounts the project's folder as `/0`.
_CACHE = "/0/.capwasm/bytecode"


def _get_code(loader: SourceFileLoader, name: str) -> CodeType:
    source = loader.get_data(loader.path)
    entry, stamp = f"{_CACHE}/{source_hash(loader.path.encode()).hex()}", source_hash(source)
    try:
        with open(entry, "rb") as file:
            if file.read(len(stamp)) == stamp:
                cached: CodeType = marshal.loads(file.read())
                return cached
    except (OSError, EOFError, ValueError):
        pass
    code = loader.source_to_code(source, loader.path)
    scratch = f"{entry}.{os.urandom(8).hex()}"
    try:
        os.makedirs(_CACHE, exist_ok=True)
        with open(scratch, "wb") as copy:
            copy.write(stamp + marshal.dumps(code))
        os.replace(scratch, entry)
    except OSError:
        pass  # A project that cannot be written to is built without the cache.
    return code


SourceFileLoader.get_code = _get_code  # type: ignore[assignment]

from capwasm._guest.exports import WitWorld  # noqa: E402

__all__ = ["WitWorld"]
