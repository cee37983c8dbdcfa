#!/usr/bin/env python3
"""Writes a family's models and LiteRT's answers to a folder.

A model that LiteRT refuses, crashes on or hangs on leaves only CASE.skipped, which says why.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import signal
from pathlib import Path

import cases
from builder import Model, declare_shape
from family import families, models

SECONDS_FOR_A_CASE = 20


def declare_shapes(model: Model, path: Path) -> None:
    """Declares the shapes that the generator left out, since some of LiteRT's paths trust them."""
    seen = []
    for inputs in model.named_calls():
        lite = cases.LiteRT(path, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
        lite.run(None, inputs)
        seen.append({t["index"]: t["shape"] for t in lite.interpreter.get_tensor_details()})
    for index, raw in enumerate(model.raw.tensors):
        shapes = [call[index] for call in seen if index in call]
        if not raw.hasRank and len({len(shape) for shape in shapes}) == 1:
            axes = zip(*shapes, strict=True)
            declare_shape(raw, [dims[0] if len(set(dims)) == 1 else -1 for dims in axes])


def ask_litert(model: Model, path: Path, log: Path) -> None:
    """Runs in a process of its own, which LiteRT may corrupt or end."""
    signal.alarm(SECONDS_FOR_A_CASE)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    path.write_bytes(model.serialize())
    declare_shapes(model, path)
    path.write_bytes(model.serialize())
    case = cases.record(path, [(None, inputs) for inputs in model.named_calls()])
    if model.tolerance:
        for call in case.calls:
            call.atol = {name: max(atol, model.tolerance) for name, atol in call.atol.items()}
        cases.save(path, case.calls)


def record(model: Model, path: Path) -> None:
    log = path.with_suffix(".skipped")
    child = multiprocessing.get_context("fork").Process(target=ask_litert, args=(model, path, log))
    child.start()
    child.join()
    if child.exitcode == 0:
        log.unlink()
        return
    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
    log.write_text(f"exit code {child.exitcode}: {last_words}\n")
    path.unlink(missing_ok=True)
    path.with_suffix(".npz").unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=families())
    parser.add_argument("folder", type=Path)
    parser.add_argument("generators", nargs="*", help="default: all of the family's")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for case, model in models(args.family, args.generators):
        record(model, args.folder / f"{case}.tflite")


if __name__ == "__main__":
    main()
