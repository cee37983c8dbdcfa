"""Overload, large sizes, and clients that misbehave."""

import gzip
import resource
import socket
from collections import Counter
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import zoo
from harness import (
    CHANNEL_OPTIONS,
    ENDLESS_HTTP_CALL,
    HOST,
    X,
    code_of,
    eventually,
    fails,
    predict_request,
)

MIB = 1 << 20
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\x04\0\0\0\0\0"


@pytest.fixture
def connect():
    """Opens sockets that last as long as the test."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:

        def open_socket(port, greeting=b""):
            connection = stack.enter_context(socket.create_connection((HOST, port), 30))
            connection.sendall(greeting)
            return connection

        yield open_socket


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def outcomes(futures):
    return Counter(code_of(f.exception()) if f.exception() else "OK" for f in futures)


def test_request_size_is_limited_however_it_is_sent(start, models):
    daemon = start("serve", models, f"--max_request_bytes={MIB}")
    with fails("RESOURCE_EXHAUSTED"):
        daemon.infer("echo_uint8", {"x": np.zeros(2 * MIB, np.uint8)})
    assert daemon.http("/v1/models/scale:predict", b" " * 8 * MIB)[0] == 413
    assert daemon.http("/v2/models/scale/infer", b" " * 8 * MIB)[0] == 400
    bomb = gzip.compress(b" " * 200 * MIB, 1)
    status, answer = daemon.http("/v1/models/scale:predict", bomb, {"Content-Encoding": "gzip"})
    assert (status, "inflates to more than" in answer["error"]) == (413, True)
    with fails("UNIMPLEMENTED"):
        call = daemon.channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        call(bytes(200 * MIB), compression=grpc.Compression.Gzip)
    assert daemon.memory_is_below(100 * MIB, "VmHWM")


def test_working_memory_is_limited(start, models):
    daemon = start("serve", models, f"--max_arena_bytes={8 * MIB}")
    with fails("RESOURCE_EXHAUSTED"):
        daemon.infer("fill", {"shape": np.array([4 * MIB], np.int32)})
    assert daemon.infer("fill", {"shape": np.array([3], np.int32)})["ones"].tolist() == [1, 1, 1]


def test_the_budget_refuses_retryably_and_takes_back_idle_arenas(start, models):
    daemon = start("serve", models, f"--memory_limit_bytes={128 * MIB}")
    with fails("UNAVAILABLE"):
        daemon.infer("fill", {"shape": np.array([50 * MIB], np.int32)})
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"):
        value = np.ones(12 * MIB // np.dtype(name).itemsize, name)
        assert_array_equal(daemon.infer(f"echo_{name}", {"x": value})["y"], value)


def test_tenfold_overload_is_refused_while_probes_answer(start, models):
    daemon = start("serve", models, "--threads=1", "--instances=1", "--max_queue_length=20")
    blocker = daemon.count(-1)
    eventually(lambda: daemon.busy() == 1)
    flood = [daemon.count(1000) for _ in range(2000)]
    # The refusals come while the model is still stuck, and so wait for no work.
    eventually(lambda: sum(call.done() for call in flood) == 1980)
    assert daemon.triton.is_server_ready() and daemon.http("/v2/health/live")[0] == 200
    assert daemon.infer("scale", {"x": X})["total"] == [12]
    blocker.cancel()
    assert outcomes(flood) == {"OK": 20, "UNAVAILABLE": 1980}
    assert daemon.log().count("\n") < 500


def test_a_flood_of_large_requests_stays_within_the_memory_limit(start, models, connect):
    limit = 256 * MIB
    daemon = start("serve", models, "--threads=1", "--instances=1", f"--memory_limit_bytes={limit}")
    blocker = connect(daemon.http_port, ENDLESS_HTTP_CALL)
    eventually(lambda: daemon.busy() == 1)
    request = predict_request("count", {"n": np.array([1])})
    request.client_id = bytes(MIB)
    with ExitStack() as stack:
        channels = [grpc.insecure_channel(daemon.address, CHANNEL_OPTIONS) for _ in range(8)]
        stubs = [PredictionServiceStub(stack.enter_context(channel)) for channel in channels]
        flood = [stub.Predict.future(request, 60) for stub in stubs for _ in range(80)]
        eventually(lambda: sum(call.done() for call in flood) >= len(flood) - 32)
        assert daemon.triton.is_server_live()
        # The second is gRPC's own refusal, when its buffers are full.
        refusals = {"UNAVAILABLE", "RESOURCE_EXHAUSTED"}
        assert outcomes(call for call in flood if call.done()).keys() <= refusals
    blocker.close()
    assert daemon.count(3).result().outputs["trips"].int64_val == [3]
    assert daemon.memory_is_below(limit, "VmHWM")


def filled(dtype, size, **value):
    """A few bytes that stand for `size` copies of one value."""
    return TensorProto(dtype=dtype, tensor_shape={"dim": [{"size": size}]}, **value)


def test_refused_requests_do_not_keep_what_they_expanded_to(start, models, connect):
    limit = 128 * MIB
    daemon = start("serve", models, "--threads=1", f"--memory_limit_bytes={limit}")
    request = predict_request("scale", {"x": filled("DT_FLOAT", 15 * MIB // 4)})
    flood = [daemon.prediction.Predict.future(request, 60) for _ in range(50)]
    assert outcomes(flood) == {"INVALID_ARGUMENT": 50}
    bomb = gzip.compress(b"?" * 15 * MIB)
    head = b"POST /v2/models/scale/infer HTTP/1.1\r\nContent-Encoding: gzip\r\n"
    sockets = [connect(daemon.http_port) for _ in range(30)]
    for connection in sockets:
        connection.sendall(head + b"Content-Length: %d\r\n\r\n" % len(bomb) + bomb)
    assert {connection.recv(12) for connection in sockets} == {b"HTTP/1.1 400"}
    assert daemon.memory_is_below(limit, "VmHWM")


def test_a_reply_is_charged_at_its_encoded_size(start, models):
    daemon = start("serve", models, f"--memory_limit_bytes={128 * MIB}")
    with fails("UNAVAILABLE", f"no room for {100 * MIB} more"):
        daemon.predict("echo_int8", {"x": filled("DT_INT8", 10 * MIB, int_val=[-1])})


def test_a_json_reply_is_charged_for_its_brackets(start, tmp_path):
    zoo.publish(tmp_path / "nested.tflite", zoo.nested_flags())
    daemon = start("serve", tmp_path, f"--memory_limit_bytes={128 * MIB}")
    path = "/v1/models/nested:predict"
    assert daemon.http(path, {"inputs": [1, 1, 1]}) == (200, {"outputs": [[[False]]]})
    status, answer = daemon.http(path, {"inputs": [6 * MIB] + [1] * 9})
    assert (status, "no room" in answer["error"]) == (503, True)


def test_a_60_mb_request(daemon):
    value = np.arange(15_000_000, dtype=np.float32)
    assert_array_equal(daemon.infer("echo_float32", {"x": value})["y"], value)
    headers = {"Inference-Header-Content-Length": "0"}
    _, body = daemon.http("/v2/models/scale/infer", value.tobytes(), headers)
    assert body[-80_000_000:-20_000_000] == (2 * value).tobytes()


def test_500_models(start, tmp_path):
    for k in range(500):
        zoo.publish_version(tmp_path / f"m{k}", 1, zoo.scale(k))
    daemon = start("serve", tmp_path)
    assert [daemon.infer(f"m{k}", {"x": X})["y"][0, 0] for k in range(500)] == list(range(500))
    assert daemon.metric("tflserve_requests_total") == 500
    assert daemon.memory_is_below(100 * MIB)


def test_1000_connections_on_each_port(start, models, connect):
    daemon = start("serve", models)
    before = daemon.descriptors()
    sockets = [connect(daemon.port, HTTP2_PREFACE) for _ in range(1000)]
    sockets += [connect(daemon.http_port, b"GET /v2 HTTP/1.1\r\n\r\n") for _ in range(1000)]
    assert not any(map(is_closed, sockets))
    assert daemon.memory_is_below(150 * MIB)
    for connection in sockets:
        connection.close()
    eventually(lambda: daemon.descriptors() < before + 10)  # A sanitizer opens a few of its own.


def test_grpc_connections_are_limited(start, models, connect):
    daemon = start("serve", models, "--max_connections=2")
    sockets = [connect(daemon.port, HTTP2_PREFACE) for _ in range(3)]
    assert list(map(is_closed, sockets)) == [False, False, True]
    sockets[0].close()
    eventually(lambda: not is_closed(connect(daemon.port, HTTP2_PREFACE)))


def test_slow_http_clients_make_way(start, models, connect):
    daemon = start("serve", models, "--max_connections=8", "--threads=1")
    stalled = b"POST /v1/models/scale:predict HTTP/1.1\r\nContent-Length: 100000000\r\n\r\n{"
    sockets = [connect(daemon.http_port, stalled * (k % 2)) for k in range(100)]
    assert daemon.http("/v1/models/scale:predict", {"inputs": X.tolist()})[0] == 200
    assert all(map(is_closed, sockets[:80]))
    assert daemon.memory_is_below(100 * MIB, "VmHWM")


def test_slow_http_clients_time_out(start, models, connect):
    daemon = start("serve", models, "--http_client_timeout_ms=100")
    assert is_closed(connect(daemon.http_port))
    assert is_closed(connect(daemon.http_port, b"GET /v2 HT"))
