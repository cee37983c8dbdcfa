"""Mixed models, random shapes, cancellations, bad requests and reloads, all at once.

It runs for a few seconds, or for $TFLSERVE_SOAK_SECONDS.
"""

import itertools
import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import zoo
from harness import HOST, eventually, fails, predict_request

SECONDS = float(os.environ.get("TFLSERVE_SOAK_SECONDS", "4"))
CLIENTS = 4


def any_shape(daemon, rng):
    x = rng.random(rng.integers(1, 9, rng.integers(1, 5)), np.float32)
    assert np.array_equal(daemon.infer("echo_float32", {"x": x})["y"], x)


def rows_in_lockstep(daemon, rng):
    x = rng.random((rng.integers(1, 20), 512), np.float32)
    y = daemon.predict("dense", {"x": x})["y"]
    np.testing.assert_allclose(y, x @ zoo.DENSE_WEIGHTS.T, atol=1e-3)


def over_http(daemon, rng):
    n = int(rng.integers(5000))
    assert daemon.http("/v1/models/count:predict", {"inputs": [n]}) == (200, {"outputs": [n]})


def a_version_that_keeps_changing(daemon, rng):
    x = np.ones((rng.integers(1, 300), 3), np.float32)
    reply = daemon.prediction.Predict(predict_request("moving", {"x": x}), 30)
    assert list(reply.outputs["y"].float_val) == [reply.model_spec.version.value] * x.size


def cancelled(daemon, rng):
    call = daemon.count(-1)
    time.sleep(rng.random() / 200)
    assert call.cancel()


def disconnected(daemon, rng):
    request = b'POST /v1/models/count:predict HTTP/1.1\r\nContent-Length: 15\r\n\r\n{"inputs":[-1]}'
    with socket.create_connection((HOST, daemon.http_port)) as connection:
        connection.sendall(request[: rng.choice([len(request), rng.integers(len(request))])])
        time.sleep(rng.random() / 200)


def bad(daemon, rng):
    index = rng.integers(3, 1 << 31, [1], np.int32)
    with fails("INVALID_ARGUMENT", "expected 0 to 2"):
        daemon.infer("lookup", {"index": index, "word": np.array([[b"a", b"b"]], object)})
    with fails("RESOURCE_EXHAUSTED"):
        daemon.infer("fill", {"shape": np.array([(1 << 31) - 1], np.int32)})
    assert daemon.http("/v1/models/scale:predict", b"{" + rng.bytes(20))[0] == 400


CALLS = [
    any_shape,
    rows_in_lockstep,
    over_http,
    a_version_that_keeps_changing,
    cancelled,
    disconnected,
    bad,
]


def client(daemon, seed, until):
    rng = np.random.default_rng(seed)
    for count in itertools.count():
        if time.monotonic() > until:
            return count
        CALLS[rng.integers(len(CALLS))](daemon, rng)


def test_soak(start, models, tmp_path):
    for file in models.glob("*.tflite"):
        zoo.publish_version(tmp_path / file.stem, 1, file.read_bytes())
    zoo.publish_version(tmp_path / "moving", 1, zoo.scale(1))
    daemon = start("serve", tmp_path, "--file_system_poll_wait_seconds=0.05", "--threads=2")
    versions = itertools.count(2)

    def reload():
        version = next(versions)
        zoo.publish_version(tmp_path / "moving", version, zoo.scale(version, 1 << 20))
        eventually(lambda: daemon.loaded("moving") == {version})
        shutil.rmtree(tmp_path / "moving" / str(version - 1))

    def run(seconds):
        until = time.monotonic() + seconds
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(client, daemon, seed, until) for seed in range(CLIENTS)]
            while time.monotonic() < until:
                reload()
        eventually(lambda: daemon.busy() == 0)
        return sum(each.result() for each in clients)

    def threads():
        return len(os.listdir(f"/proc/{daemon.process.pid}/task"))

    run(SECONDS / 4)
    memory, descriptors, thread_count = daemon.memory(), daemon.descriptors(), threads()
    calls = run(SECONDS * 3 / 4)
    print(f"{calls} calls, {next(versions)} versions, {memory} bytes and then {daemon.memory()}")
    eventually(lambda: daemon.descriptors() <= descriptors and threads() <= thread_count)
    eventually(lambda: daemon.memory_is_below(memory + (16 << 20)))
