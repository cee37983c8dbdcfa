from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

import zoo
from harness import Daemon


@pytest.fixture(scope="session")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder of all the usual models."""
    folder = tmp_path_factory.mktemp("models")
    for make in (zoo.scale, zoo.dense, zoo.lookup, zoo.count, zoo.memory, zoo.quantized, zoo.fill):
        zoo.publish(folder / f"{make.__name__}.tflite", make())
    for name in (*zoo.NUMBER_TYPES, "bool", "complex64", "string"):
        zoo.publish(folder / f"echo_{name}.tflite", zoo.echo(name))
    zoo.publish(folder / "echo_bytes.tflite", zoo.echo("string", "y_bytes"))
    return folder


@pytest.fixture(scope="session")
def daemon(models: Path) -> Iterator[Daemon]:
    """Serves them with the default settings, for the tests that change nothing."""
    with closing(Daemon("serve", models)) as running:
        yield running


@pytest.fixture
def start() -> Iterator[Callable[..., Daemon]]:
    """Starts daemons that last as long as the test."""
    with ExitStack() as stack:

        def launch(*arguments: object, **settings: Any) -> Daemon:
            return stack.enter_context(closing(Daemon(*arguments, **settings)))

        yield launch
