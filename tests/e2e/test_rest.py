"""TensorFlow Serving's REST API, and HTTP itself."""

import gzip
import json
import math
import socket
import subprocess

import pytest

from harness import HOST

PREDICT = "/v1/models/scale:predict"
BODY = b'{"inputs": [[1, 2, 3]]}'
ANSWER = {"outputs": {"y": [[2, 4, 6]], "total": [12]}}


def converse(daemon, data):
    """All that the daemon answers to these bytes, up to its closing the connection."""
    with socket.create_connection((HOST, daemon.http_port), 30) as connection:
        connection.sendall(data)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def curl(daemon, path, *arguments, stdin=None):
    command = ["curl", "-sS", "--noproxy", "*", *arguments, f"http://{daemon.http_address}{path}"]
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


@pytest.mark.parametrize(
    ("model", "body", "answer"),
    [
        ("scale", {"inputs": [[1, 2, 3]]}, ANSWER),
        ("scale/versions/1", {"inputs": {"x": [[1, 2, 3]], "extra": 0}}, ANSWER),
        ("scale", {"inputs": [[1, 2, 3]], "signature_name": "negate"}, {"outputs": [[-1, -2, -3]]}),
        (
            "scale",
            {"instances": [{"x": [1, 2, 3]}, {"x": [0, 0, 0.5]}]},
            {"predictions": [{"y": [2, 4, 6], "total": 12}, {"y": [0, 0, 1], "total": 1}]},
        ),
        (
            "lookup",
            {"instances": [{"index": 2, "word": ["a", "b"]}, {"word": ["", "cd"], "index": 0}]},
            {"predictions": [{"value": 30, "same": ["a", "b"]}, {"value": 10, "same": ["", "cd"]}]},
        ),
        ("echo_int64", {"inputs": 2**63 - 1}, {"outputs": 2**63 - 1}),
        ("echo_bool", {"instances": [True, False]}, {"predictions": [True, False]}),
        ("echo_float32", {"inputs": [[], []]}, {"outputs": [[], []]}),
        ("echo_string", {"inputs": {"b64": "aGk="}}, {"outputs": "hi"}),
        ("echo_string", {"inputs": {"b64": "/w=="}}, {"outputs": {"b64": "/w=="}}),
        ("echo_bytes", {"instances": ["hi"]}, {"predictions": [{"b64": "aGk="}]}),
        ("%65cho_bool", {"inputs": True}, {"outputs": True}),
    ],
)
def test_predict(daemon, model, body, answer):
    assert daemon.http(f"/v1/models/{model}:predict", body) == (200, answer)


def test_floats_are_spelled_as_tensorflow_serving_spells_them(daemon):
    body = json.dumps({"inputs": [0.1, 2, 16777216, 1e-999, math.nan, math.inf, -math.inf]})
    text = curl(daemon, "/v1/models/echo_float32:predict", "-d", body)
    assert text == b'{"outputs":[0.1,2.0,16777216.0,0.0,NaN,Infinity,-Infinity]}'


@pytest.mark.parametrize(
    ("model", "body", "status", "text"),
    [
        ("nothing", BODY, 404, "no model"),
        ("scale/versions/2", BODY, 404, "version 2"),
        ("scale/labels/new", BODY, 400, "label"),
        ("scale", "{", 400, "not valid at byte 1"),
        ("scale", "[" * 100_000, 400, "nested more than"),
        ("scale", {"inputs": [1], "instances": [1]}, 400, "either"),
        ("scale", {"instances": []}, 400, "not empty"),
        ("scale", {"inputs": [[1, 2, 3], [4]]}, 400, "a list of 1 where"),
        ("scale", {"inputs": [[1, 2, "3"]]}, 400, "a string where"),
        ("scale", {"inputs": [[1, 2, 1e39]]}, 400, "too large for float32"),
        ("scale", '{"inputs": [[1, 2, 9e308]]}', 400, "too big"),
        ("scale", {"inputs": [[1, 2, 3]], "signature_name": "other"}, 400, "no signature"),
        ("echo_int32", {"inputs": [1.0]}, 400, "a real number where"),
        ("echo_uint8", {"inputs": [-1]}, 400, "value 0 is -1"),
        ("echo_bool", {"inputs": [1]}, 400, "an integer where"),
        ("echo_complex64", {"inputs": [1]}, 501, "complex64"),
        ("lookup", {"inputs": [1]}, 400, "must name them"),
        ("lookup", {"instances": [{"index": 0, "word": ["", ""]}, {"index": 0}]}, 400, "same keys"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors(daemon, model, body, status, text):
    found, answer = daemon.http(f"/v1/models/{model}:predict", body)
    assert (found, text in answer["error"]) == (status, True), answer


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/models", None, 400),
        (PREDICT, None, 400),
        ("/v1/models/scale:classify", BODY, 501),
        ("/v2/models/scale/infer", None, 405),
        ("/v2/repository/models/scale/load", "", 503),
        ("/elsewhere", None, 404),
    ],
)
def test_other_paths_and_methods(daemon, path, body, status):
    assert daemon.http(path, body)[0] == status


def test_status_and_metadata(daemon):
    ok = {"error_code": "OK", "error_message": ""}
    status = {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok}]}
    assert daemon.http("/v1/models/scale") == (200, status)
    _, metadata = daemon.http("/v1/models/scale/metadata")
    assert metadata["model_spec"] == {"name": "scale", "version": "1", "signature_name": ""}
    signature = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert signature["inputs"]["x"]["dtype"] == "DT_FLOAT"
    assert [dim["size"] for dim in signature["inputs"]["x"]["tensor_shape"]["dim"]] == ["-1", "3"]


@pytest.mark.parametrize(
    "header", ["Expect: 100-continue", "Transfer-Encoding: chunked", "Content-Encoding: gzip"]
)
def test_ways_of_sending_a_large_body(daemon, header):
    body = b" " * 3_000_000 + BODY
    data = gzip.compress(body) if "gzip" in header else body
    assert (
        json.loads(curl(daemon, PREDICT, "-H", header, "--data-binary", "@-", stdin=data)) == ANSWER
    )


def test_pipelined_requests_are_answered_in_turn(daemon):
    request = b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (
        PREDICT.encode(),
        len(BODY),
        BODY,
    )
    answers = converse(daemon, request * 500 + b"GET /v2/health/live HTTP/1.0\r\n\r\n")
    assert answers.count(b'"total":[12.0]') == 500
    assert answers.endswith(b'{"live":true}')


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 nonsense\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000, b"400"),
        (b"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", b"400"),
        (b"POST /v1/models/scale:predict HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n", b"413"),
    ],
    ids=["not-http", "long-head", "two-lengths", "huge-body"],
)
def test_broken_requests_get_an_answer_and_a_close(daemon, data, status):
    assert converse(daemon, data).split()[1] == status


def test_cors_is_off_unless_it_is_enabled(start, daemon, models):
    allowed = b"Access-Control-Allow-Origin: *"
    assert allowed not in curl(daemon, PREDICT, "-i", "-d", BODY)
    willing = start("serve", models / "scale.tflite", "--rest_api_enable_cors_support")
    assert allowed in curl(willing, PREDICT, "-i", "-d", BODY)
    assert b"200 OK" in curl(willing, PREDICT, "-i", "-X", "OPTIONS")
