"""Starting, draining, logs and metrics."""

import json
import queue
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

import zoo
from harness import HOST, X, code_of, eventually, fails, free_port, infer_inputs, run

HEALTH_CHECK, HEALTH_WATCH = "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


def assert_one_line(result, text):
    assert result.returncode != 0
    assert (result.stderr.count("\n"), text in result.stderr) == (1, True), result.stderr


@pytest.mark.parametrize(
    ("argument", "text"),
    [
        ("--no_such_flag", "--no_such_flag"),
        ("--threads=0", "the least is 1"),
        ("--threads=many", "--threads"),
        ("--metrics_port=70000", "the most is 65535"),
        ("--log_format=xml", "--log_format"),
        ("--grpc_channel_arguments=nonsense", "KEY=VALUE"),
        ("/no/such/path", "No such file or directory"),
    ],
)
def test_a_bad_argument_ends_with_one_line(models, argument, text):
    assert_one_line(run("serve", models, argument, "--port=0", "--rest_api_port=0"), text)


def test_a_port_in_use_ends_with_one_line(daemon, models):
    result = run("serve", models, f"--port={daemon.port}", f"--rest_api_port={free_port()}")
    assert_one_line(result, f"{daemon.address}: Address already in use")


def test_sigterm_turns_readiness_off_and_goes_on_answering(start, models):
    daemon = start("serve", models, "--drain_delay_seconds=60")
    check = daemon.channel.unary_unary(HEALTH_CHECK)
    watch = daemon.channel.unary_stream(HEALTH_WATCH)(b"", 30)
    assert check(b"") == next(watch) == SERVING
    daemon.process.send_signal(signal.SIGTERM)
    assert next(watch) == check(b"") == NOT_SERVING
    assert not daemon.triton.is_server_ready()
    assert daemon.http("/v2/health/ready") == (400, {"ready": False})
    assert daemon.triton.is_server_live()
    assert daemon.infer("scale", {"x": X})["total"] == [12]
    daemon.process.send_signal(signal.SIGTERM)  # A second one cuts the delay short.
    assert daemon.process.wait(10) == 0


def test_accepted_calls_are_finished_before_the_exit(start, models):
    daemon = start("serve", models, "--instances=1")
    blocker = daemon.count(-1)
    eventually(lambda: daemon.busy() == 1)
    streamed = queue.Queue[Any]()
    daemon.triton.start_stream(lambda result, error: streamed.put(error or result))
    daemon.triton.async_stream_infer("count", infer_inputs({"n": np.array([5])}))
    with ThreadPoolExecutor() as pool, socket.create_connection((HOST, daemon.http_port)):
        over_grpc = daemon.count(6)
        over_http = pool.submit(daemon.http, "/v1/models/count:predict", {"inputs": [7]})
        eventually(lambda: daemon.metric("tflserve_queue_depth") == 3)
        daemon.process.send_signal(signal.SIGTERM)
        time.sleep(0.2)
        blocker.cancel()
        assert streamed.get(timeout=30).as_numpy("trips") == [5]
        assert code_of(streamed.get(timeout=30)) == "UNAVAILABLE"
        assert over_grpc.result().outputs["trips"].int64_val == [6]
        assert over_http.result() == (200, {"outputs": [7]})
        assert daemon.process.wait(10) == 0


def test_the_drain_has_an_end(start, models):
    daemon = start("serve", models, "--drain_timeout_seconds=0.1")
    with ThreadPoolExecutor() as pool:
        calls = [
            daemon.count(-1),
            pool.submit(daemon.http, "/v1/models/count:predict", {"inputs": [-1]}),
        ]
        eventually(lambda: daemon.busy() == 2)
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(10) == 0
        assert all(call.exception() for call in calls)


def test_old_connections_are_replaced_and_no_call_fails(start, models):
    daemon = start("serve", models, "--max_connection_age_seconds=0.1")
    states = []
    daemon.channel.subscribe(lambda state: states.append(state.name))

    def reconnected_thrice():
        assert daemon.predict("scale", {"x": X})["total"] == [12]
        return states.count("READY") > 3

    eventually(reconnected_thrice)


def test_a_unix_socket(start, models, tmp_path):
    for _ in range(2):  # The second daemon finds the first one's socket file.
        daemon = start("serve", models, f"--grpc_socket_path={tmp_path}/s")
        assert run("health", f"--server=unix:{tmp_path}/s").stdout == "ready\n"
        daemon.close()


def test_logs_identify_a_failed_call_and_hold_no_values(start, models):
    daemon = start("serve", models, "--log_format=json")
    inputs = {"index": np.array([987654], np.int32), "word": np.array([[b"private", b""]], object)}
    with fails("INVALID_ARGUMENT", "987654"):
        daemon.infer("lookup", inputs, request_id='id\n"1"')
    daemon.http(
        "/v1/models/echo_int8:predict", {"inputs": [987654]}, {"traceparent": "00-ab-cd-01"}
    )
    *_, first, second = map(json.loads, daemon.log().splitlines())
    assert (first["request_id"], first["status"]) == ('id\n"1"', "INVALID_ARGUMENT")
    assert (second["trace_id"], second["model"]) == ("00-ab-cd-01", "echo_int8")
    assert "987654" not in daemon.log() and "private" not in daemon.log()


def test_a_librarys_complaint_keeps_to_the_logs_format(start, models):
    daemon = start("serve", models / "scale.tflite", "--log_format=json")
    name_that_is_not_utf8 = b"\x0a\x01\xff"
    with fails("INVALID_ARGUMENT", "not valid protobuf"):
        call = daemon.channel.unary_unary("/inference.GRPCInferenceService/ModelReady")
        call(name_that_is_not_utf8)
    assert "UTF-8" in json.loads(daemon.log().splitlines()[-1])["says"]


def test_metrics_describe_a_model_and_clients_mint_no_labels(start, tmp_path):
    name = 'odd "name"'
    daemon = start("serve", zoo.publish(tmp_path / f"{name}.tflite", zoo.dense()))
    for _ in range(3):
        daemon.infer(name, {"x": np.ones((1, 512), np.float32)})
    with fails("INVALID_ARGUMENT"):
        daemon.infer(name, {"x": X})
    with fails("NOT_FOUND"):
        daemon.infer("invented", {"x": X})
    labels = {"model": r"odd \"name\"", "version": 1}
    assert daemon.metric("tflserve_requests_total", **labels, status="OK") == 3
    assert daemon.metric("tflserve_requests_total", **labels, status="INVALID_ARGUMENT") == 1
    assert daemon.metric("tflserve_requests_total", model="", status="NOT_FOUND") == 1
    assert daemon.metric("tflserve_request_duration_seconds_count", **labels) == 4
    assert daemon.metric("tflserve_compute_duration_seconds_bucket", le="+Inf") == 3
    assert daemon.metric("tflserve_arena_bytes", **labels) >= 2 * 512 * 4
    assert daemon.metric("tflserve_weight_bytes", **labels) >= zoo.DENSE_WEIGHTS.nbytes
    assert daemon.metric("tflserve_instances", state="idle") == 1
    assert b"invented" not in daemon.http("/metrics")[1]
