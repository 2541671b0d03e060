"""Tests the build errors that occur before any compilation. End-to-end tests cover the rest."""

import subprocess
import sys
from pathlib import Path


def refusal(project: Path, output: str) -> str:
    command = [sys.executable, "-m", "capwasm.build", "-o", output]
    result = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert result.returncode == 1
    return result.stderr


def test_a_folder_without_a_plugin_is_named(tmp_path: Path) -> None:
    assert refusal(tmp_path, "a.wasm") == f"error: there is no plugin.py in {tmp_path}\n"


def test_an_output_that_cannot_be_written_is_named(tmp_path: Path) -> None:
    (tmp_path / "plugin.py").touch()
    assert refusal(tmp_path, "plugin.py/a.wasm").startswith("error: cannot write plugin.py/a.wasm")
