"""The small models that the end-to-end tests serve, as the bytes of .tflite files."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from builder import Model, Subgraph, Tensor, Type, declare_shape, options

Named = dict[str, Tensor]

NUMBER_TYPES = [
    *(f"float{bits}" for bits in (16, 32, 64)),
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
]


def sign(graph: Subgraph, inputs: Named, outputs: Named, key: str = "serving_default") -> None:
    """Declares the outputs and a signature, and names the tensors as the converter does."""
    graph.output(*outputs.values())
    for index, tensor in enumerate(outputs.values()):
        graph.raw.tensors[tensor.index].name = f"PartitionedCall:{index}"
    for name, tensor in inputs.items():
        graph.raw.tensors[tensor.index].name = f"{key}_{name}:0"
    maps = [[schema.TensorMapT(n, t.index) for n, t in side.items()] for side in (inputs, outputs)]
    signature = schema.SignatureDefT(maps[0], maps[1], key, graph.index)
    graph.file.signatureDefs = [*(graph.file.signatureDefs or []), signature]


def scale(factor: float = 2, ballast: int = 0) -> bytes:
    """y = factor * x and total = its rows' sums, for [-1, 3]. The signature "negate" gives -x.

    `ballast` adds about that many bytes of weights, which change no answer.
    """
    m = Model()
    x = m.parameter("float32", [-1, 3])
    y = m.op("MUL", [x, m.constant(factor, "float32")], out=m.tensor("float32", [-1, 3]))
    total = m.op("SUM", [y, m.constant([1], "int32")], options("Reducer"), m.tensor(x.type, [-1]))
    outputs = {"y": y, "total": total}
    if ballast:
        table = m.constant(np.arange(ballast // 4), "float32")
        zero = m.op("CAST", [m.op("SUB", [total, total])], out="int32")
        outputs["zero"] = m.op("GATHER", [table, zero], options("Gather"))
    sign(m, {"x": x}, outputs)
    other = m.subgraph()
    x = other.parameter("float32", [-1, 3])
    sign(other, {"x": x}, {"y": other.op("NEG", [x])}, "negate")
    return m.serialize()


def echo(type_name: str, output: str = "y") -> bytes:
    """Answers with its input, of any shape."""
    m = Model()
    x = m.tensor(type_name, None)
    m.raw.inputs.append(x.index)
    y = m.op("RESHAPE", [x, m.op("SHAPE", [x], options("Shape", outType=2), "int32")])
    sign(m, {"x": x}, {output: y})
    return m.serialize()


DENSE_WEIGHTS = np.random.default_rng(1).normal(size=(512, 512)).astype(np.float32)


def dense() -> bytes:
    """y = x @ DENSE_WEIGHTS.T, for a batch that is fixed at 1."""
    m = Model()
    x = m.parameter("float32", [1, 512])
    inputs = [x, m.constant(DENSE_WEIGHTS), None]
    y = m.op("FULLY_CONNECTED", inputs, options("FullyConnected"), m.tensor(x.type, [1, 512]))
    sign(m, {"x": x}, {"y": y})
    return m.serialize()


def lookup() -> bytes:
    """value = [10, 20, 30][index], and `same` = word, for a batch that is fixed at 1."""
    m = Model()
    index, word = m.parameter("int32", [1]), m.parameter("string", [1, 2])
    table = m.constant([10, 20, 30], "int32")
    value = m.op("GATHER", [table, index], options("Gather"), m.tensor("int32", [1]))
    same = m.op("RESHAPE", [word, m.constant([1, 2], "int32")], out=m.tensor("string", [1, 2]))
    sign(m, {"index": index, "word": word}, {"value": value, "same": same})
    return m.serialize()


def count() -> bytes:
    """Loops from 0 up to n, one trip at a time. For a negative n it never ends."""
    m = Model()
    condition, body = m.subgraph(), m.subgraph()
    state = [condition.parameter("int64", [1]) for _ in range(2)]
    condition.output(condition.op("NOT_EQUAL", state, out="bool"))
    i, limit = (body.parameter("int64", [1]) for _ in range(2))
    body.output(body.op("ADD", [i, body.constant([1], "int64")]), limit)
    n = m.parameter("int64", [1])
    loop = options("While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    trips, _ = m.ops("WHILE", [m.constant([0], "int64"), n], loop, ["int64", "int64"])
    declare_shape(m.raw.tensors[trips.index], [1])
    sign(m, {"n": n}, {"trips": trips})
    return m.serialize()


def memory(decay: float = 0.5) -> bytes:
    """A variable that starts at [1, 1]. Each call sets it to decay * itself + x, and returns it."""
    m = Model()
    name = options("VarHandle", container="", sharedName="state")
    start = m.subgraph()
    handle = start.op("VAR_HANDLE", [], name, "resource")
    start.ops("ASSIGN_VARIABLE", [handle, start.constant([1, 1], "float32")], None, [])
    x = m.parameter("float32", [2])
    m.ops("CALL_ONCE", [], options("CallOnce", initSubgraphIndex=start.index), [])
    handle = m.op("VAR_HANDLE", [], name, "resource")
    old = m.op("READ_VARIABLE", [handle], out=m.tensor("float32", [2]))
    kept = m.op("MUL", [old, m.constant(decay, "float32")])
    y = m.op("ADD", [kept, x], out=m.tensor("float32", [2]))
    m.ops("ASSIGN_VARIABLE", [handle, y], None, [])
    sign(m, {"x": x}, {"y": y})
    return m.serialize()


def quantized() -> bytes:
    m = Model()
    x = m.parameter(Type("int8", 0.5, -3), [2])
    sign(m, {"x": x}, {"y": m.op("DEQUANTIZE", [x], out=m.tensor("float32", [2]))})
    return m.serialize()


def fill() -> bytes:
    """As many ones as `shape` asks for."""
    m = Model()
    shape = m.parameter("int32", [1])
    ones = m.op("FILL", [shape, m.constant(1, "float32")], out=m.tensor("float32", [-1]))
    sign(m, {"shape": shape}, {"ones": ones})
    return m.serialize()


def nested_flags() -> bytes:
    """False, in a tensor of the given `shape`."""
    m = Model()
    shape = m.parameter("int32", [-1])
    flags = m.op("FILL", [shape, m.constant(False, "bool")], out=m.tensor("bool", None))
    sign(m, {"shape": shape}, {"flags": flags})
    return m.serialize()


def unsupported() -> bytes:
    m = Model()
    x = m.parameter("float32", [-1, 3])
    sign(m, {"x": x}, {"y": m.op("NoSuchOperator", [x])})
    return m.serialize()


def publish(path: Path, contents: bytes) -> Path:
    """Puts a whole file in place at once, as a careful deployment does."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    partial.write_bytes(contents)
    os.replace(partial, path)
    return path


def publish_version(base: Path, version: int, contents: bytes) -> Path:
    return publish(base / str(version) / "model.tflite", contents)
