"""Builds `plugin.py` of the working directory into a component: `python -m capwasm.build`."""

import argparse
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

__all__: list[str] = []

_PACKAGE = Path(__file__).parent
_ENTRY = _PACKAGE / "_guest/entry"

# The compiler frees and allocates large buffers all the time. These settings keep glibc from giving
# them back to the kernel each time, which more than doubles the build's system time.
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TOP_PAD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m capwasm.build", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .wasm file to write")
    output: Path = parser.parse_args().output
    if not Path("plugin.py").is_file():
        sys.exit(f"error: there is no plugin.py in {Path.cwd()}")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        # A build that fails or is interrupted leaves the last good file as it was.
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            built = Path(scratch, output.name)
            _componentize(built)
            built.replace(output)
    except OSError as error:
        sys.exit(f"error: cannot write {output}: {error.strerror}")


def _componentize(output: Path) -> None:
    search = [Path.cwd(), _PACKAGE.parent, Path(sysconfig.get_path("purelib")), _ENTRY]
    command = [
        *(sys.executable, "-P", "-c", "import componentize_py; componentize_py.script()"),
        *("--quiet", "--wit-path", str(_PACKAGE / "wit"), "--world", "plugin"),
        *("componentize", "capwasm_entry", "--output", str(output)),
        *(f"--python-path={path}" for path in dict.fromkeys(search)),
    ]
    # Whichever environment is active, the packages come from the one that runs this.
    environment = _ALLOCATOR | os.environ | {"VIRTUAL_ENV": sys.prefix, "RUST_BACKTRACE": "0"}
    result = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(f"error: cannot build plugin.py:\n{_cause(result.stderr)}")


def _cause(stderr: str) -> str:
    """Extracts the plugin's own traceback from the output of componentize-py."""
    _, found, inner = stderr.partition("AssertionError: ")
    return (inner.partition("\nCaused by:")[0] if found else stderr).strip()


if __name__ == "__main__":
    _main()
