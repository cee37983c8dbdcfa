"""Builds small .tflite models, together with the calls to make on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from numpy.typing import ArrayLike

PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2}


@dataclass(frozen=True)
class Type:
    """An element type and its quantization. A plain name such as "int8" stands for one too."""

    name: str
    scale: ArrayLike | None = None  # One, or one for each entry along `axis`.
    zero_point: ArrayLike = 0
    axis: int = 0
    block_size: int = 0  # If set, `scale` is an array with an entry for each block.


@dataclass(frozen=True)
class Tensor:
    index: int
    type: Type


def options(table: str, **fields: Any) -> Any:
    """An option table by the schema's names: `options("Gather", axis=1, batchDims=0)`."""
    return getattr(schema, f"{table}OptionsT")(**fields)


def _as_type(kind: Type | str) -> Type:
    return Type(kind) if isinstance(kind, str) else kind


def _type_of(value: np.ndarray) -> str:
    return "string" if value.dtype.kind in "SO" else value.dtype.name


def _encode(value: np.ndarray, type_name: str) -> bytes:
    if type_name == "string":
        strings = value.ravel().tolist()
        offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
        return np.array([len(strings), *offsets], np.int32).tobytes() + b"".join(strings)
    if bits := PACKED_BITS.get(type_name):
        low_bits = np.unpackbits(value.astype(np.uint8).reshape(-1, 1), 1, bits, "little")
        return np.packbits(low_bits, bitorder="little").tobytes()
    return value.tobytes()


class Subgraph:
    """One subgraph of a Model. `raw` is the schema's object, for what the methods do not set."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.index = len(file.subgraphs)
        self.raw = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        file.subgraphs.append(self.raw)

    def tensor(self, kind: Type | str, shape: Sequence[int] | None = None) -> Tensor:
        """A tensor with no value. -1 leaves a dimension open, and None the rank."""
        kind = _as_type(kind)
        raw = schema.TensorT(
            type=getattr(schema.TensorType, kind.name.upper()),
            quantization=self._quantization(kind),
        )
        raw.name = f"t{len(self.raw.tensors)}"
        declare_shape(raw, shape)
        self.raw.tensors.append(raw)
        return Tensor(len(self.raw.tensors) - 1, kind)

    def parameter(self, kind: Type | str, shape: Sequence[int]) -> Tensor:
        """An input of the subgraph."""
        tensor = self.tensor(kind, shape)
        self.raw.inputs.append(tensor.index)
        return tensor

    def constant(self, value: ArrayLike, kind: Type | str | None = None) -> Tensor:
        """Values are converted to `kind`; packed types are given as int8."""
        array, kind = _typed(value, kind)
        tensor = self.tensor(kind, array.shape)
        self.raw.tensors[tensor.index].buffer = len(self.file.buffers)
        self.file.buffers.append(schema.BufferT(np.frombuffer(_encode(array, kind.name), np.uint8)))
        return tensor

    def variable(self, kind: Type | str, shape: Sequence[int]) -> Tensor:
        tensor = self.tensor(kind, shape)
        self.raw.tensors[tensor.index].isVariable = True
        return tensor

    def op(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        table: Any = None,
        out: Type | str | Tensor | None = None,
    ) -> Tensor:
        """An operator with one output, which by default is typed like the first input."""
        if out is None:
            out = next(tensor.type for tensor in inputs if tensor)
        return self.ops(name, inputs, table, [out])[0]

    def ops(
        self,
        name: str,
        inputs: Sequence[Tensor | None],
        table: Any,
        outs: Sequence[Type | str | Tensor],
    ) -> list[Tensor]:
        """An operator with any outputs. A custom one takes a dict or bytes as its `table`."""
        outputs = [out if isinstance(out, Tensor) else self.tensor(out) for out in outs]
        operator = schema.OperatorT(
            opcodeIndex=len(self.file.operatorCodes),
            inputs=[tensor.index if tensor else -1 for tensor in inputs],
            outputs=[tensor.index for tensor in outputs],
        )
        _set_options(operator, table)
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        version = 2 if name == "BROADCAST_TO" else 1  # The lowest that LiteRT registers.
        self.file.operatorCodes.append(schema.OperatorCodeT(min(code, 127), custom, version, code))
        self.raw.operators.append(operator)
        return outputs

    def output(self, *tensors: Tensor) -> None:
        self.raw.outputs += [tensor.index for tensor in tensors]

    def _quantization(self, kind: Type) -> Any:
        if kind.scale is None:
            return None
        if kind.block_size:
            return schema.QuantizationParametersT(
                detailsType=schema.QuantizationDetails.BlockwiseQuantization,
                details=schema.BlockwiseQuantizationT(
                    self.constant(kind.scale, "float16").index, -1, kind.block_size
                ),
            )
        scale = np.asarray(kind.scale, np.float32).ravel()
        zero_point = np.broadcast_to(kind.zero_point, scale.shape).astype(np.int64)
        return schema.QuantizationParametersT(
            scale=scale, zeroPoint=zero_point, quantizedDimension=kind.axis
        )


class Model(Subgraph):
    """A model, whose own methods build the main subgraph, and the calls to make on it."""

    def __init__(self) -> None:
        buffers = [schema.BufferT()]
        super().__init__(schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=buffers))
        self.calls: list[list[np.ndarray]] = [[]]
        self.tolerance = 0.0  # An absolute one, where the usual is too tight for a good reason.

    def input(
        self, value: ArrayLike, kind: Type | str | None = None, open_axes: Sequence[int] = ()
    ) -> Tensor:
        """An input, and its value in the first call."""
        array, kind = _typed(value, kind)
        self.calls[0].append(array)
        shape = [-1 if axis in open_axes else dim for axis, dim in enumerate(array.shape)]
        return self.parameter(kind, shape)

    def call(self, *values: np.ndarray) -> None:
        """One more call, with a value for each input."""
        self.calls.append(list(values))

    def subgraph(self) -> Subgraph:
        return Subgraph(self.file)

    def named_calls(self) -> list[dict[str, np.ndarray]]:
        names = [self.raw.tensors[index].name for index in self.raw.inputs]
        return [dict(zip(names, values, strict=True)) for values in self.calls]

    def serialize(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def declare_shape(raw: Any, shape: Sequence[int] | None) -> None:
    dims = [] if shape is None else [int(dim) for dim in shape]
    raw.hasRank = shape is not None
    raw.shape = [abs(dim) for dim in dims]
    raw.shapeSignature = dims if -1 in dims else None


def _typed(value: ArrayLike, kind: Type | str | None) -> tuple[np.ndarray, Type]:
    array = np.asarray(value)
    kind = _as_type(kind or _type_of(array))
    if kind.name != "string":
        array = array.astype("int8" if kind.name in PACKED_BITS else kind.name)
    return array, kind


def _set_options(operator: Any, table: Any) -> None:
    if isinstance(table, dict):
        table = bytes(flexbuffers.Dumps(table))
    if isinstance(table, bytes):
        operator.customOptions = list(table)
    elif table is not None:
        name = type(table).__name__.removesuffix("T")
        if tag := getattr(schema.BuiltinOptions, name, 0):
            operator.builtinOptionsType, operator.builtinOptions = tag, table
        else:
            operator.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
            operator.builtinOptions2 = table
