"""The Open Inference Protocol, with Triton's clients over gRPC, streams and HTTP."""

import queue
from contextlib import closing
from typing import Any

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.http as triton_http
from numpy.testing import assert_array_equal
from tritonclient.grpc import service_pb2, service_pb2_grpc

from harness import X, code_of, fails, infer_inputs

VALUES = {
    "bool": np.array([[True, False]]),
    "float16": np.array([0.1, -65504], np.float16),
    "float32": np.array([0.1, np.inf, np.nan, 1e-45], np.float32),
    "float64": np.array(0.1),
    "int8": np.array([-128, 127], np.int8),
    "int32": np.zeros((2, 0), np.int32),
    "int64": np.array([-(2**63), 2**63 - 1]),
    "uint64": np.array([2**64 - 1], np.uint64),
    "string": np.array([[b"", "é".encode()], [b'"\n', b"abc"]], object),
}


@pytest.fixture
def http(daemon):
    with closing(triton_http.InferenceServerClient(daemon.http_address)) as client:
        yield client


@pytest.fixture
def replies(daemon):
    """The replies of a stream that is open on `daemon.triton`."""
    received = queue.Queue[Any]()
    daemon.triton.start_stream(lambda result, error: received.put(error or result))
    yield lambda: received.get(timeout=30)
    daemon.triton.stop_stream()


@pytest.mark.parametrize("name", VALUES)
def test_raw_tensors_survive_grpc_and_http(daemon, http, name):
    value, model = VALUES[name], f"echo_{name}"
    assert_array_equal(daemon.infer(model, {"x": value})["y"], value, strict=True)
    result = http.infer(model, infer_inputs({"x": value}, triton_http))
    assert_array_equal(result.as_numpy("y"), value, strict=value.size > 0)


@pytest.mark.parametrize("name", VALUES)
def test_json_tensors_survive(http, name):
    value = VALUES[name]
    inputs = infer_inputs({"x": value}, triton_http, binary_data=False)
    outputs = [triton_http.InferRequestedOutput("y", binary_data=False)]
    result = http.infer(f"echo_{name}", inputs, outputs=outputs).as_numpy("y")
    assert_array_equal(np.vectorize(str.encode)(result) if name == "string" else result, value)


def test_typed_contents(daemon):
    def call(datatype, **contents):
        tensor = {"name": "x", "datatype": datatype, "shape": [2], "contents": contents}
        request = service_pb2.ModelInferRequest(model_name="echo_uint8", inputs=[tensor])
        return service_pb2_grpc.GRPCInferenceServiceStub(daemon.channel).ModelInfer(request)

    assert call("UINT8", uint_contents=[1, 255]).raw_output_contents == [b"\x01\xff"]
    for contents, text in [
        ({"uint_contents": [1]}, "it has 1 values"),
        ({"uint_contents": [1, 256]}, "value 1 is 256"),
        ({"int_contents": [1, 2]}, "field 2"),
    ]:
        with fails("INVALID_ARGUMENT", text):
            call("UINT8", **contents)
    with fails("INVALID_ARGUMENT", 'datatype is "FLOAT"'):
        call("FLOAT")


def test_reply_names_the_call_and_holds_what_was_asked_for(daemon):
    outputs = [triton.InferRequestedOutput("total")]
    result = daemon.triton.infer("scale", infer_inputs({"x": X}), outputs=outputs, request_id="7")
    reply = result.get_response()
    assert (reply.model_name, reply.model_version, reply.id) == ("scale", "1", "7")
    assert [output.name for output in reply.outputs] == ["total"]
    assert daemon.infer("scale", {"x": X}, parameters={"signature": "negate"})["y"].sum() == -6


@pytest.mark.parametrize(
    ("model", "value", "settings", "code", "status"),
    [
        ("nothing", X, {}, "NOT_FOUND", "404"),
        ("scale", X, {"model_version": "2"}, "NOT_FOUND", "404"),
        ("scale", X, {"model_version": "two"}, "INVALID_ARGUMENT", "400"),
        ("scale", X.T, {}, "INVALID_ARGUMENT", "400"),
        ("scale", X.astype(np.float64), {}, "INVALID_ARGUMENT", "400"),
        ("scale", X, {"parameters": {"signature": "other"}}, "INVALID_ARGUMENT", "400"),
    ],
)
def test_errors_have_tritons_codes(daemon, http, model, value, settings, code, status):
    with fails(code):
        daemon.infer(model, {"x": value}, **settings)
    with fails(status):
        http.infer(model, infer_inputs({"x": value}, triton_http), **settings)


def test_classification_is_refused_and_not_ignored(daemon):
    with fails("UNIMPLEMENTED", "classification"):
        daemon.infer("scale", {"x": X}, outputs=[triton.InferRequestedOutput("y", class_count=1)])


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_http(http, algorithm):
    result = http.infer(
        "scale",
        infer_inputs({"x": X}, triton_http),
        request_compression_algorithm=algorithm,
        response_compression_algorithm=algorithm,
    )
    assert_array_equal(result.as_numpy("y"), 2 * X)


def test_a_body_that_is_one_bare_tensor(daemon):
    headers = {"Inference-Header-Content-Length": "0"}
    status, body = daemon.http("/v2/models/scale/infer", X.tobytes() * 2, headers)
    assert status == 200
    assert body.endswith(np.array([2, 4, 6, 2, 4, 6, 12, 12], np.float32).tobytes())


def test_probes(daemon, http):
    for client in (daemon.triton, http):
        assert client.is_server_live() and client.is_server_ready()
        assert client.is_model_ready("scale") and client.is_model_ready("scale", "1")
        assert not client.is_model_ready("scale", "2") and not client.is_model_ready("nothing")
    assert daemon.http("/v2/health/ready") == (200, {"ready": True})


def test_metadata_and_config(daemon, http):
    assert "statistics" in http.get_server_metadata()["extensions"]
    assert daemon.triton.get_server_metadata().name == "tflserve"
    x = {"name": "x", "datatype": "FP32", "shape": [-1, 3]}
    assert http.get_model_metadata("scale")["inputs"] == [x]
    assert daemon.triton.get_model_metadata("scale").inputs[0].shape == [-1, 3]
    config = daemon.triton.get_model_config("scale").config
    assert config.max_batch_size > 1
    assert (config.input[0].dims, config.output[0].dims, config.output[1].dims) == ([3], [3], [])
    word = {"name": "word", "data_type": "TYPE_STRING", "dims": [1, 2]}
    assert http.get_model_config("lookup")["input"][1] == word


def test_quantization_is_published(daemon, http):
    properties = http.get_model_metadata("quantized")["properties"]
    assert (properties["input.x.scale"], properties["input.x.zero_point"]) == ("0.5", "-3")
    parameters = daemon.triton.get_model_config("quantized").config.parameters
    assert parameters["input.x.scale"].string_value == "0.5"


def test_statistics_count_rows_and_runs(daemon, http):
    before = http.get_inference_statistics("scale")["model_stats"][0]
    daemon.infer("scale", {"x": np.ones((5, 3), np.float32)})
    after = daemon.triton.get_inference_statistics("scale").model_stats[0]
    assert after.inference_count == before["inference_count"] + 5
    assert after.execution_count == before["execution_count"] + 1
    assert after.inference_stats.queue.count == before["inference_stats"]["queue"]["count"] + 1
    assert before["inference_stats"]["cache_hit"] == {"count": 0, "ns": 0}
    assert len(http.get_inference_statistics()["model_stats"]) > 1


def test_repository_index(daemon, http):
    entry = {"name": "scale", "version": "1", "state": "READY", "reason": ""}
    assert entry in http.get_model_repository_index()
    assert daemon.loaded("scale") == {1}


def test_a_stream_answers_in_order_and_outlives_an_error(daemon, replies):
    send = daemon.triton.async_stream_infer
    send("count", infer_inputs({"n": np.array([1_000_000])}), request_id="slow")
    send("scale", infer_inputs({"x": X.T}), request_id="wrong")
    for k in range(200):
        send("scale", infer_inputs({"x": X * k}), request_id=str(k))
    assert replies().as_numpy("trips") == [1_000_000]
    assert "has shape [3,1]" in replies().message()
    for k in range(200):
        result = replies()
        assert (result.get_response().id, result.as_numpy("total")) == (str(k), [12 * k])
        assert result.get_response().parameters["triton_final_response"].bool_param


def test_a_stream_may_ask_to_end_on_an_error(daemon):
    received = queue.Queue[Any]()
    headers = {"triton_grpc_error": "true"}
    daemon.triton.start_stream(lambda result, error: received.put(error), headers=headers)
    daemon.triton.async_stream_infer("nothing", infer_inputs({"x": X}))
    error = received.get(timeout=30)
    daemon.triton.stop_stream()
    assert code_of(error) == "NOT_FOUND"
