#!/usr/bin/env python3
"""Times the daemon, an ideal peer and MLServer on one core, and prints a Markdown table.

Usage: report.py PEER_PYTHON RESULTS.json MODELS...
PEER_PYTHON has tests/bench/requirements.txt. scripts/bench sets that up and calls this.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException

import cases
import speed
from server import MODEL_INFER, Server, free_port, pinned

HERE = Path(__file__).parent
CORE = [0]


@contextmanager
def mlserver(python: Path, models: list[Path], folder: Path) -> Iterator[int]:
    """Serves the models in one process, and gives its gRPC port."""
    port = free_port()
    settings = {
        "host": "127.0.0.1",
        "grpc_port": port,
        "http_port": free_port(),
        "metrics_port": free_port(),
        "grpc_max_message_length": 1 << 30,
        "parallel_workers": 0,  # On one core, a worker process would only add copies.
        "debug": False,
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    for model in models:
        (folder / model.stem).mkdir()
        entry = {
            "name": model.stem,
            "implementation": "litert_runtime.LiteRtModel",
            "parameters": {"uri": str(model.resolve())},
        }
        (folder / model.stem / "model-settings.json").write_text(json.dumps(entry))
    process = subprocess.Popen(
        [*pinned(CORE), python.with_name("mlserver"), "start", folder],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": f"{HERE.resolve()}:{speed.HERE.resolve()}"},
        stdout=subprocess.DEVNULL,
    )
    try:
        wait_until_ready(port, models)
        yield port
    finally:
        process.kill()
        process.wait()


def wait_until_ready(port: int, models: list[Path]) -> None:
    for _ in range(240):
        client = triton.InferenceServerClient(f"127.0.0.1:{port}")
        with client, suppress(InferenceServerException):
            if all(client.is_model_ready(model.stem) for model in models):
                return
        time.sleep(0.5)
    raise RuntimeError("MLServer did not start")


def drive(port: int, case: cases.Case, scratch: Path, busy: bool) -> dict[str, float]:
    """Microseconds of latency with one call in flight, and if asked, requests a second."""
    url, log = f"http://127.0.0.1:{port}{MODEL_INFER}", scratch / "latencies.tsv"
    bodies = [
        speed.write_request(scratch / f"{k}.bin", MODEL_INFER, case.model.stem, call)
        for k, call in enumerate(case.calls)
    ]
    count = int(speed.SECONDS / speed.load(url, bodies, len(bodies), 3) / len(bodies)) + 10
    log.unlink(missing_ok=True)
    for body in bodies:
        speed.load(url, [body], 1, count, f"--log-file={log}")
    p50, p99 = np.percentile(np.loadtxt(log, usecols=2), [50, 99])
    figures = {"p50": float(p50), "p99": float(p99)}
    if busy:
        figures["rate"] = 1 / speed.load(url, bodies, speed.IN_FLIGHT, count)
    return figures


def measure(case: cases.Case, real_port: int, scratch: Path) -> dict[str, Any]:
    with redirect_stdout(sys.stderr):
        ideal, ours = speed.compare(case, MODEL_INFER, CORE, scratch)
    with Server(case.model, cores=CORE) as server:
        latency = drive(server.port, case, scratch, busy=False)
    return {
        "model": case.model.stem,
        "group": speed.group_of(case),
        "lone": ideal.lone / ours.lone,
        "busy": ideal.busy / ours.busy,
        "tflserve": latency | {"rate": 1 / ours.busy},
        "ideal": {"rate": 1 / ideal.busy},
        "mlserver": drive(real_port, case, scratch, busy=True),
    }


def print_table(results: list[dict[str, Any]]) -> None:
    def row(*cells: str) -> None:
        print("|", " | ".join(cells), "|")

    def ratios(some: list[dict[str, Any]]) -> list[str]:
        return [f"{geometric_mean(r[key] for r in some):.2f}" for key in ("busy", "lone")]

    rates = ("Requests/s", "Ideal peer", "MLServer")
    row("Model", "busy", "lone", *rates, "p50 / p99 µs", "MLServer p50 / p99")
    row("---", *["---:"] * 7)
    for r in results:
        row(
            r["model"],
            *ratios([r]),
            *(f"{r[who]['rate']:,.0f}" for who in ("tflserve", "ideal", "mlserver")),
            *(f"{r[who]['p50']:,.0f} / {r[who]['p99']:,.0f}" for who in ("tflserve", "mlserver")),
        )
    for group in [*sorted({r["group"] for r in results}), "all"]:
        row(
            f"**{group}**", *ratios([r for r in results if group in (r["group"], "all")]), *[""] * 5
        )


def main() -> None:
    python, output, *paths = map(Path, sys.argv[1:])
    models = [m for p in paths for m in (p.glob("*.tflite") if p.is_dir() else [p])]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as served:
        speed.build_echo(Path(scratch))
        with mlserver(python, models, Path(served)) as port:
            results = [measure(cases.load(model), port, Path(scratch)) for model in models]
    results.sort(key=lambda r: (r["group"], r["model"]))
    output.write_text(json.dumps(results, indent=1))
    print_table(results)


if __name__ == "__main__":
    main()
