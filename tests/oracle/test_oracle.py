"""Checks the daemon against LiteRT on every family of generated cases. See family.py."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cases
import conform
from family import families
from server import Server

MOST_SKIPPED = 0.1  # The share of a family's cases that LiteRT may fail to answer.
LISTS = "lists"  # LiteRT alone cannot run these, so TensorFlow gives the answers.


def generators(paths):
    return {path.stem.rpartition("-")[0] for path in paths}


@pytest.fixture(scope="module", params=[*families(), LISTS])
def folder(request, tmp_path_factory):
    """A family's recorded cases. Recording forks, which a process that has used gRPC must not."""
    path = tmp_path_factory.mktemp(request.param)
    script, *arguments = (
        ["record_lists.py"] if request.param == LISTS else ["record.py", request.param]
    )
    command = [sys.executable, str(Path(__file__).with_name(script)), *arguments, str(path)]
    environment = {**os.environ, "PYTHONPATH": str(Path(cases.__file__).parent)}
    subprocess.run(command, env=environment, check=True)
    return path


def test_litert_answers_nearly_all_cases(folder):
    answered, skipped = list(folder.glob("*.tflite")), sorted(folder.glob("*.skipped"))
    reasons = "".join(f"{path.stem}: {path.read_text()}" for path in skipped)
    assert answered, reasons
    assert len(skipped) <= MOST_SKIPPED * (len(answered) + len(skipped)), reasons
    assert generators(skipped) <= generators(answered), reasons


def test_daemon_gives_the_same_answers(folder):
    faults = []
    with Server(folder) as server, ThreadPoolExecutor(8) as pool:
        for model in sorted(folder.glob("*.tflite")):
            if fault := conform.check(server.infer, cases.load(model), pool):
                faults.append(f"{model}: {fault}")
            if not server.alive():
                faults.append(f"{model}: the daemon ended with code {server.process.returncode}")
                break
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
