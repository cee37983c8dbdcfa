"""Runs the other programs that a deployment has."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "config/models"
SETOSA = {"measurements": np.array([[5.1, 3.5, 1.4, 0.2]], np.float32)}


def find(program: str | Path) -> str:
    found = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    if not found:
        pytest.skip(f"{program} is missing; `scripts/install deploy` installs it")
    return found


def call(program: str | Path, *arguments: object, stdin: bytes = b"") -> str:
    """Runs a command that must succeed, and returns what it prints."""
    done = subprocess.run([find(program), *map(str, arguments)], input=stdin, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


@contextmanager
def running(program: str, *arguments: object) -> Iterator[None]:
    with subprocess.Popen([find(program), *map(str, arguments)]) as process:
        try:
            yield
        finally:
            process.kill()
