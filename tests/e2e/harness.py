"""Runs the daemon on loopback, and calls it with the stock clients."""

from __future__ import annotations

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pytest
import tensorflow as tf
import tritonclient.grpc as triton
from tensorflow_serving.apis import (
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

BINARY = str(
    Path(os.environ.get("TFLSERVE", Path(__file__).parents[2] / "build/tflserve")).resolve()
)
# Most of such a daemon's memory is the sanitizer's own.
SANITIZED = "TFLSERVE_SANITIZED" in os.environ
HOST = "127.0.0.1"
X = np.array([[1, 2, 3]], np.float32)
ENDLESS_HTTP_CALL = (
    b'POST /v1/models/count:predict HTTP/1.1\r\nContent-Length: 15\r\n\r\n{"inputs":[-1]}'
)
CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
]

Tensors = Mapping[str, np.ndarray]


def free_port() -> int:
    with socket.socket() as s:
        s.bind((HOST, 0))
        return s.getsockname()[1]


def eventually(condition: Callable[[], object], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)


def run(*arguments: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
    """A command that ends by itself."""
    command = [BINARY, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)


def code_of(error: BaseException) -> str:
    """The name of the gRPC status in either client's exception."""
    failure: Any = error
    if isinstance(error, InferenceServerException):
        return str(failure.status()).removeprefix("StatusCode.")
    return failure.code().name


@contextmanager
def fails(code: str, text: str = "") -> Iterator[None]:
    with pytest.raises((grpc.RpcError, InferenceServerException)) as caught:
        yield
    error: Any = caught.value
    message = error.details() if isinstance(error, grpc.RpcError) else error.message()
    assert (code_of(error), text in message) == (code, True), message


def infer_inputs(tensors: Tensors, client: Any = triton, **encoding: bool) -> list[Any]:
    inputs = []
    for name, value in tensors.items():
        inputs.append(client.InferInput(name, list(value.shape), np_to_triton_dtype(value.dtype)))
        inputs[-1].set_data_from_numpy(value, **encoding)
    return inputs


def predict_request(model: str, tensors: Mapping[str, Any], **spec: Any) -> Any:
    request = predict_pb2.PredictRequest(model_spec={"name": model, **spec})
    for name, value in tensors.items():
        is_array = isinstance(value, np.ndarray)
        request.inputs[name].CopyFrom(tf.make_tensor_proto(value) if is_array else value)
    return request


class Daemon:
    """`tflserve ARGUMENTS`, with its ports open."""

    def __init__(
        self,
        *arguments: object,
        env: Mapping[str, str] | None = None,
        binary: str | Path = BINARY,
        host: str = HOST,
        ports: tuple[int, int] | None = None,
    ) -> None:
        self.port, self.http_port = ports or (free_port(), free_port())
        while self.http_port == self.port:
            self.http_port = free_port()
        self.address, self.http_address = f"{host}:{self.port}", f"{host}:{self.http_port}"
        self.host = host
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        where = [f"--port={self.port}", f"--rest_api_port={self.http_port}"]
        where += [] if host == HOST else [f"--host={host}"]
        self.process = subprocess.Popen(
            [binary, *map(str, arguments), *where],
            stderr=self._log,
            env={**os.environ, **(env or {})},
        )
        eventually(lambda: "is ready" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self.prediction = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.models = model_service_pb2_grpc.ModelServiceStub(self.channel)
        self.triton = triton.InferenceServerClient(self.address, channel_args=CHANNEL_OPTIONS)

    def close(self) -> None:
        """Stops the daemon, which must then exit cleanly."""
        self.triton.close()
        self.channel.close()
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(20) == 0, f"exit code {self.process.returncode}\n{self.log()}"
        finally:
            self.process.kill()

    def log(self) -> str:
        return Path(self._log.name).read_text()

    def predict(self, model: str, tensors: Mapping[str, Any], **spec: Any) -> dict[str, np.ndarray]:
        reply = self.prediction.Predict(predict_request(model, tensors, **spec), 30)
        return {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}

    def infer(self, model: str, tensors: Tensors, **settings: Any) -> dict[str, np.ndarray]:
        result = self.triton.infer(model, infer_inputs(tensors), **settings)
        return {o.name: result.as_numpy(o.name) for o in result.get_response().outputs}

    def factor(self, model: str = "m", **spec: Any) -> float:
        """What a model made by zoo.scale multiplies by."""
        return self.predict(model, {"x": X}, **spec)["y"][0, 0]

    def count(self, n: int, timeout: float | None = None) -> Any:
        """Starts a call of the model "count", and returns its future."""
        request = predict_request("count", {"n": np.array([n])})
        return self.prediction.Predict.future(request, timeout)

    def versions(self, model: str) -> dict[int, Any]:
        request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": model})
        return {v.version: v for v in self.models.GetModelStatus(request, 30).model_version_status}

    def loaded(self, model: str) -> set[int]:
        index = self.triton.get_model_repository_index().models
        return {int(m.version) for m in index if m.name == model and m.state == "READY"}

    def http(
        self,
        path: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        port: int = 0,
    ) -> tuple[int, Any]:
        """A GET, or with a body a POST. Returns the status and the answer, parsed if it is JSON."""
        data = body if isinstance(body, str | bytes | None) else json.dumps(body)
        connection = http.client.HTTPConnection(self.host, port or self.http_port, timeout=30)
        try:
            connection.request("GET" if body is None else "POST", path, data, dict(headers or {}))
            reply = connection.getresponse()
            is_json = reply.headers["Content-Type"] == "application/json"
            return reply.status, json.load(reply) if is_json else reply.read()
        finally:
            connection.close()

    def metric(self, name: str, **labels: object) -> float:
        """The sum of the series that have these labels."""
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        rows = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.http("/metrics")[1].decode(), re.M)
        return sum(float(value) for found, value in rows if all(w in found for w in wanted))

    def busy(self) -> float:
        return self.metric("tflserve_instances", state="busy")

    def memory(self, field: str = "VmRSS") -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(field + ":")[1].split()[0]) << 10

    def memory_is_below(self, limit: int, field: str = "VmRSS") -> bool:
        return SANITIZED or self.memory(field) < limit

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))
