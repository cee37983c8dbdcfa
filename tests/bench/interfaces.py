#!/usr/bin/env python3
"""Prints the CPU time of one request through each interface. Usage: interfaces.py MODEL...

32 requests are in flight. HTTP/1.1 needs a connection for each, so gRPC is timed that way too.
"""

from __future__ import annotations

import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import tritonclient.http as triton_http
from tritonclient.utils import np_to_triton_dtype

import cases
import speed
from server import MODEL_INFER, PREDICT, Server, pinned, predict_request

SECONDS = 1
GRPC = ["-H", "content-type: application/grpc", "-H", "te: trailers"]


def cpu_micros(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e3


def cost(server: Server, arguments: list[str]) -> float:
    before = cpu_micros(server.process.pid)
    command = [*pinned([1]), "h2load", f"--duration={SECONDS}", *arguments]
    report = subprocess.check_output(command, text=True)
    answered = int(report.split("status codes: ")[1].split()[0])
    return (cpu_micros(server.process.pid) - before) / answered


def write_float_val(path: Path, model: str, call: cases.Call) -> Path:
    request = predict_request(model, call)
    for name, value in call.inputs.items():
        if value.dtype == "float32":
            request.inputs[name].tensor_content = b""
            request.inputs[name].float_val[:] = value.ravel().tolist()
    path.write_bytes(struct.pack(">BI", 0, request.ByteSize()) + request.SerializeToString())
    return path


def write_binary(path: Path, call: cases.Call) -> int:
    """Returns the length of the body's JSON."""
    inputs = [
        triton_http.InferInput(
            name, list(v.shape), np_to_triton_dtype(v.dtype)
        ).set_data_from_numpy(v)
        for name, v in call.inputs.items()
    ]
    body, json_bytes = triton_http.InferenceServerClient.generate_request_body(inputs)
    path.write_bytes(body)
    return json_bytes


def loads(server: Server, case: cases.Case, scratch: Path) -> dict[str, list[str]]:
    """h2load's arguments for each interface."""
    name, call = case.model.stem, case.calls[0]
    infer = speed.write_request(scratch / "infer", MODEL_INFER, name, call)
    content = speed.write_request(scratch / "content", PREDICT, name, call)
    typed = write_float_val(scratch / "typed", name, call)
    header = f"Inference-Header-Content-Length: {write_binary(scratch / 'rest', call)}"
    rest = f"http://127.0.0.1:{server.http_port}/v2/models/{name}/infer"

    def grpc(method: str, body: Path, connections: int) -> list[str]:
        url = f"http://127.0.0.1:{server.port}{method}"
        return [*GRPC, f"-c{connections}", f"-m{32 // connections}", f"-d{body}", url]

    return {
        "ModelInfer": grpc(MODEL_INFER, infer, 4),
        "Predict, `tensor_content`": grpc(PREDICT, content, 4),
        "Predict, `float_val`": grpc(PREDICT, typed, 4),
        "ModelInfer, 32 connections": grpc(MODEL_INFER, infer, 32),
        "REST binary, 32 connections": ["--h1", "-c32", "-H", header, f"-d{scratch}/rest", rest],
    }


def main() -> None:
    for number, case in enumerate(cases.load(Path(path)) for path in sys.argv[1:]):
        with Server(case.model, cores=[0]) as server, tempfile.TemporaryDirectory() as scratch:
            ways = loads(server, case, Path(scratch))
            if number == 0:
                print(f"| CPU µs | {' | '.join(ways)} |\n| --- |{' ---: |' * len(ways)}")
            costs = (f"{cost(server, arguments):,.1f}" for arguments in ways.values())
            print(f"| {case.model.stem} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main()
