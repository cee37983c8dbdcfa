"""Calls that keep a model's variables."""

import queue
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose

import zoo
from harness import eventually, fails, infer_inputs

ZERO = {"x": np.zeros(2, np.float32)}
STEPS = np.random.default_rng(3).normal(size=(2, 40, 2)).astype(np.float32)


def by_litert(steps):
    call = Interpreter(model_content=zoo.memory()).get_signature_runner()
    return [call(x=x)["y"] for x in steps]


def step(daemon, sequence, **settings):
    return daemon.infer("memory", ZERO, sequence_id=sequence, **settings)["y"][0]


def test_interleaved_sequences_on_a_stream_match_litert(daemon):
    received = queue.Queue[Any]()
    daemon.triton.start_stream(lambda result, error: received.put(error or result))
    for k in range(40):
        for sequence, steps in zip((7, "seven"), STEPS, strict=True):
            inputs = infer_inputs({"x": steps[k]})
            marks = {"sequence_id": sequence, "sequence_start": k == 0, "sequence_end": k == 39}
            daemon.triton.async_stream_infer("memory", inputs, **marks)
    answers = [received.get(timeout=30).as_numpy("y") for _ in range(80)]
    daemon.triton.stop_stream()
    assert_allclose(answers[0::2], by_litert(STEPS[0]), atol=1e-6)
    assert_allclose(answers[1::2], by_litert(STEPS[1]), atol=1e-6)


def test_a_sequence_from_start_to_end(daemon):
    with fails("INVALID_ARGUMENT", "sequence_start"):
        step(daemon, 1)
    assert step(daemon, 1, sequence_start=True) == 0.5
    assert step(daemon, 0) == 0.5  # Outside any sequence.
    with fails("INVALID_ARGUMENT", "shape"):  # A failure changes nothing.
        daemon.infer("memory", {"x": np.zeros(3, np.float32)}, sequence_id=1, sequence_end=True)
    body = {
        "parameters": {"sequence_id": 1},
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "data": [0, 0]}],
    }
    assert daemon.http("/v2/models/memory/infer", body)[1]["outputs"][0]["data"] == [0.25, 0.25]
    assert step(daemon, 1, sequence_start=True) == 0.5
    assert step(daemon, 1, sequence_end=True) == 0.25
    with fails("INVALID_ARGUMENT", "has ended"):
        step(daemon, 1)


def test_the_turn_passes_over_calls_that_are_refused(daemon):
    received = queue.Queue[Any]()
    daemon.triton.start_stream(lambda result, error: received.put(error or result))

    def send(n, **marks):
        inputs = infer_inputs({"n": np.array(n)})
        daemon.triton.async_stream_infer("count", inputs, sequence_id=9, **marks)

    send([1_000_000], sequence_start=True)
    for _ in range(50):
        send([[1]])
    send([3], sequence_end=True)
    first, *refused, last = (received.get(timeout=30) for _ in range(52))
    daemon.triton.stop_stream()
    assert (first.as_numpy("trips"), last.as_numpy("trips")) == ([1_000_000], [3])
    assert all("has shape [1,1]" in error.message() for error in refused)
    assert daemon.metric("tflserve_sequences", model="count") == 0


def test_sequences_are_bounded_in_number(start, models):
    daemon = start("serve", models / "memory.tflite", "--max_sequences=1")
    step(daemon, 1, sequence_start=True)
    with fails("UNAVAILABLE", "1 sequences are open"):
        step(daemon, 2, sequence_start=True)
    step(daemon, 1, sequence_end=True)
    assert step(daemon, 2, sequence_start=True) == 0.5


def test_an_idle_sequence_expires(start, models):
    daemon = start("serve", models / "memory.tflite", "--sequence_idle_ms=1")
    step(daemon, 1, sequence_start=True)
    eventually(lambda: daemon.metric("tflserve_sequences") == 0)
    with fails("INVALID_ARGUMENT", "expired"):
        step(daemon, 1)


def test_a_sequence_stays_on_its_version(start, tmp_path):
    base = tmp_path / "memory"
    zoo.publish_version(base, 1, zoo.memory(0.5))
    daemon = start("serve", base, "--file_system_poll_wait_seconds=0.01")
    step(daemon, 1, sequence_start=True)
    zoo.publish_version(base, 2, zoo.memory(3))
    eventually(lambda: daemon.loaded("memory") == {2})
    old = daemon.versions("memory")[1]
    assert old.state == old.UNLOADING
    assert step(daemon, 2, sequence_start=True) == 3
    assert step(daemon, 1, sequence_end=True) == 0.25
    eventually(lambda: daemon.versions("memory")[1].state == old.END)
