"""Lockstep, rows, deadlines, cancellation and fairness."""

import socket
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import zoo
from harness import ENDLESS_HTTP_CALL, HOST, X, eventually, fails, infer_inputs, predict_request

ROWS = np.random.default_rng(2).normal(size=(300, 512)).astype(np.float32)


def test_rows_run_in_lockstep_and_change_no_bit(daemon):
    before = daemon.metric("tflserve_lockstep_runs_total", model="dense")
    together = daemon.infer("dense", {"x": ROWS})["y"]
    assert daemon.metric("tflserve_lockstep_runs_total", model="dense") > before
    assert_allclose(together, ROWS @ zoo.DENSE_WEIGHTS.T, atol=1e-3)
    alone = [daemon.infer("dense", {"x": row[None]})["y"][0] for row in ROWS]
    assert_array_equal(together, alone)


def test_concurrent_calls_each_get_their_own_answer(daemon):
    expected = daemon.infer("dense", {"x": ROWS})["y"]
    requests = [predict_request("dense", {"x": row[None]}) for row in ROWS]
    futures = [daemon.prediction.Predict.future(request, 30) for request in requests]
    assert_array_equal([tf.make_ndarray(f.result().outputs["y"])[0] for f in futures], expected)


def test_rows_must_agree_and_one_that_fails_fails_the_call(daemon):
    words = np.array([[b"a", b"b"]] * 3, object)
    with fails("INVALID_ARGUMENT", "expected 2 rows"):
        daemon.infer("lookup", {"index": np.array([0, 1], np.int32), "word": words})
    with fails("INVALID_ARGUMENT", "GATHER"):
        daemon.infer("lookup", {"index": np.array([0, 3, 1], np.int32), "word": words})
    with fails("INVALID_ARGUMENT", "has shape [0,512]"):
        daemon.infer("dense", {"x": ROWS[:0]})
    answer = daemon.infer("lookup", {"index": np.array([2, 0, 1], np.int32), "word": words})
    assert answer["value"].tolist() == [30, 10, 20]


def test_endless_loops_starve_nothing_and_stop_when_cancelled(start, models):
    daemon = start("serve", models, "--threads=1")
    endless = [daemon.count(-1) for _ in range(3)]
    eventually(lambda: daemon.busy() == 3)
    assert daemon.triton.is_server_live()
    assert daemon.infer("scale", {"x": X})["total"] == [12]
    assert daemon.count(1000, 30).result().outputs["trips"].int64_val == [1000]
    for call in endless:
        call.cancel()
    eventually(lambda: daemon.busy() == 0)
    assert daemon.metric("tflserve_requests_total", model="count", status="CANCELLED") == 3


def test_deadlines_stop_a_loop(start, models):
    daemon = start("serve", models, "--request_timeout_ms=100")
    with fails("DEADLINE_EXCEEDED", "while the call was running"):
        daemon.count(-1).result()
    assert daemon.http("/v1/models/count:predict", {"inputs": [-1]})[0] == 504
    with fails("DEADLINE_EXCEEDED"):
        daemon.count(-1, timeout=0.3).result()
    eventually(lambda: daemon.busy() == 0)
    assert daemon.metric("tflserve_loop_trips_total", model="count") > 0


def test_a_departed_http_client_cancels_its_call(daemon):
    with socket.create_connection((HOST, daemon.http_port)) as connection:
        connection.sendall(ENDLESS_HTTP_CALL)
        eventually(lambda: daemon.busy() == 1)
    eventually(lambda: daemon.busy() == 0, 10)


def test_a_cancelled_stream_cancels_its_calls(daemon):
    daemon.triton.start_stream(lambda result, error: None)
    for _ in range(100):
        daemon.triton.async_stream_infer("count", infer_inputs({"n": np.array([-1])}))
    eventually(lambda: daemon.busy() > 0)
    daemon.triton.stop_stream(cancel_requests=True)
    eventually(lambda: daemon.busy() + daemon.metric("tflserve_queue_depth") == 0, 10)


def test_a_full_queue_refuses_and_expired_calls_never_start(start, models):
    daemon = start("serve", models, "--instances=1", "--max_queue_length=2")
    blocker = daemon.count(-1)
    eventually(lambda: daemon.busy() == 1)
    with fails("UNAVAILABLE", "timeout passed in the queue"):
        daemon.infer("count", {"n": np.array([1])}, timeout=1000)
    with fails("DEADLINE_EXCEEDED"):
        daemon.count(1, timeout=0.05).result()
    eventually(lambda: daemon.metric("tflserve_queue_depth") == 0)

    waiting = [daemon.count(5), daemon.count(6)]
    eventually(lambda: daemon.metric("tflserve_queue_depth") == 2)
    with fails("UNAVAILABLE", "the queue is full"):
        daemon.count(1).result()
    assert daemon.http("/v1/models/count:predict", {"inputs": [1]})[0] == 503
    blocker.cancel()
    assert [call.result().outputs["trips"].int64_val[0] for call in waiting] == [5, 6]
    assert daemon.metric("tflserve_runs_total", model="count") == 2


def worker_ticks(daemon):
    """The CPU time of each worker."""
    rows = [p.read_text().split() for p in Path(f"/proc/{daemon.process.pid}/task").glob("*/stat")]
    return [int(row[13]) + int(row[14]) for row in rows if row[1] == "(worker)"]


def test_one_connection_uses_every_worker(start, models):
    daemon = start("serve", models, "--threads=3")
    endless = [daemon.count(-1) for _ in range(3)]
    eventually(lambda: sum(ticks > 5 for ticks in worker_ticks(daemon)) == 3)
    for call in endless:
        call.cancel()


def test_idle_workers_sleep(start, models):
    daemon = start("serve", models, "--threads=2")
    daemon.infer("dense", {"x": ROWS})
    before = sum(worker_ticks(daemon))
    time.sleep(0.5)
    assert sum(worker_ticks(daemon)) == pytest.approx(before, abs=2)
