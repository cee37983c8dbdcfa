#!/usr/bin/env python3
"""Prints what is only paid once: start-up, and planning for a shape. Usage: cold.py MODEL...

For shapes, every open dimension takes each of SIZES in turn, and each call is made twice.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from tritonclient.utils import triton_to_np_dtype

import cases
from server import BINARY, Server, free_port

SIZES = range(20, 120)


def seconds_until_ready(model: Path) -> float:
    ports = [f"--port={free_port()}", f"--rest_api_port={free_port()}"]
    start = time.perf_counter()
    with subprocess.Popen([BINARY, "serve", model, *ports], stderr=subprocess.PIPE) as daemon:
        ready = any(b"is ready" in line for line in daemon.stderr or [])
        seconds = time.perf_counter() - start
        daemon.kill()
    if not ready:
        raise RuntimeError(f"{model} did not load")
    return seconds


def seconds_for_a_new_shape(model: Path) -> float | None:
    """None if no dimension is open but the batch."""
    with Server(model, cores=[0]) as server:
        inputs = server.client.get_model_metadata(model.stem).inputs
        if not any(-1 in each.shape[1:] for each in inputs):
            return None

        def timed(size: int) -> float:
            zeros = {
                each.name: np.zeros(
                    [size if n < 0 else n for n in each.shape], triton_to_np_dtype(each.datatype)
                )
                for each in inputs
            }
            (before,) = server.metric("tflserve_request_duration_seconds_sum") or [0]
            server.infer(model.stem, cases.Call(None, zeros, {}, {}))
            return server.metric("tflserve_request_duration_seconds_sum")[0] - before

        return statistics.median(timed(size) - timed(size) for size in SIZES)


def main() -> None:
    print("| Model | Ready after | A new shape adds |\n| --- | ---: | ---: |")
    for model in map(Path, sys.argv[1:]):
        ready = statistics.median(seconds_until_ready(model) for _ in range(5))
        shape = seconds_for_a_new_shape(model)
        added = "" if shape is None else f"{shape * 1e6:,.0f} µs"
        print(f"| {model.stem} | {ready * 1e3:,.0f} ms | {added} |", flush=True)


if __name__ == "__main__":
    main()
