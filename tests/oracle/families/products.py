"""Convolutions and matrix products, alone and in the groups that get fused."""

from dataclasses import dataclass

import numpy as np

from builder import Model, Tensor, Type, options
from family import Dice, generates

CHANNELS = (1, 2, 3, 5, 8, 12, 16, 20, 24, 31, 48, 66, 100)
NONE, RELU, RELU6 = 0, 1, 3


@dataclass(frozen=True)
class Precision:
    activations: str
    weights: str

    def of(self, dice: Dice) -> Type:
        plain = self.activations == "float32"
        return Type("float32") if plain else dice.quantized(self.activations)


FLOAT = Precision("float32", "float32")
DYNAMIC = Precision("float32", "int8")
INT8 = Precision("int8", "int8")
UINT8 = Precision("uint8", "uint8")
INT16 = Precision("int16", "int8")
INT4 = Precision("int8", "int4")


def parameters(
    m: Model, dice: Dice, x: Type, weights: str, shape: list[int], axis: int
) -> tuple[Tensor, Tensor]:
    """Weights and a bias that keep the output about as large as the input."""
    channels = shape[axis]
    spread = np.sqrt(np.prod(shape) / channels)
    if weights == "float32":
        filters = m.constant(dice.values(shape) / spread, "float32")
        return filters, m.constant(dice.values([channels]))
    top = 8 if weights == "int4" else 128
    scale = dice.rng.uniform(0.5, 1, 1 if weights == "uint8" else channels) / top / spread
    kind = Type(weights, scale, dice.integer(100, 156) if weights == "uint8" else 0, axis)
    values = dice.values(shape, kind)
    filters = m.constant(np.maximum(values, -127) if weights == "int8" else values, kind)
    if x.scale is None:
        return filters, m.constant(dice.values([channels]))
    bias_scale = np.asarray(x.scale, np.float32) * scale.astype(np.float32)
    bias = Type("int64" if x.name == "int16" else "int32", bias_scale)
    return filters, m.constant(dice.integers(-2000, 2000, [channels]), bias)


def window(dice: Dice, dilates: bool = True) -> dict[str, int]:
    fields = {"padding": dice.integer(0, 1), "strideH": dice.integer(1, 3)}
    fields["strideW"] = dice.pick(1, 1, 2, 3)
    fields["fusedActivationFunction"] = dice.pick(NONE, RELU, RELU6)
    if dilates:
        fields |= {"dilationHFactor": dice.pick(1, 1, 2), "dilationWFactor": dice.pick(1, 1, 3)}
    return fields


def image(m: Model, dice: Dice, channels: int, kind: Type, least: int = 13) -> Tensor:
    shape = [dice.integer(1, 2), dice.integer(least, 30), dice.integer(least, 30), channels]
    return m.input(dice.values(shape, kind), kind)


@generates(50)
def conv(m: Model, dice: Dice) -> None:
    precision = dice.pick(FLOAT, DYNAMIC, INT8, UINT8, INT16, INT4)
    groups, inputs = dice.pick(1, 1, 1, 2, 3), dice.pick(*CHANNELS)
    x = image(m, dice, groups * inputs, precision.of(dice))
    shape = [groups * dice.pick(*CHANNELS), dice.integer(1, 5), dice.integer(1, 5), inputs]
    operands = [x, *parameters(m, dice, x.type, precision.weights, shape, 0)]
    m.output(m.op("CONV_2D", operands, options("Conv2D", **window(dice)), precision.of(dice)))


@generates(12)
def winograd(m: Model, dice: Dice) -> None:
    channels = dice.pick(8, 13, 32, 70)
    x = image(m, dice, channels, Type("float32"), least=3)
    operands = [x, *parameters(m, dice, x.type, "float32", [channels, 3, 3, channels], 0)]
    padding = dice.integer(0, 1)
    y = m.op("CONV_2D", operands, options("Conv2D", padding=padding, strideH=1, strideW=1))
    m.output(y if padding else m.op("ADD", [y, x], options("Add", fusedActivationFunction=RELU)))


@generates(50)
def depthwise(m: Model, dice: Dice) -> None:
    precision = dice.pick(FLOAT, DYNAMIC, INT8, UINT8, INT16)
    times, inputs = dice.pick(1, 1, 1, 2, 3), dice.pick(*CHANNELS)
    x = image(m, dice, inputs, precision.of(dice))
    shape = [1, dice.integer(1, 7), dice.integer(1, 5), times * inputs]
    operands = [x, *parameters(m, dice, x.type, precision.weights, shape, 3)]
    table = options("DepthwiseConv2D", depthMultiplier=times, **window(dice))
    m.output(m.op("DEPTHWISE_CONV_2D", operands, table, precision.of(dice)))


@generates(24)
def chain(m: Model, dice: Dice) -> None:
    precision = dice.pick(FLOAT, FLOAT, INT8, UINT8)
    channels = dice.pick(3, 8, 18)
    shape = [1, dice.integer(50, 70), dice.integer(50, 70), channels]
    kind = precision.of(dice)
    x = m.input(dice.values(shape, kind), kind)
    for index in range(dice.integer(2, 6)):
        if index % 2:
            size = dice.pick(3, 5)
            fields = window(dice, dilates=False) | {"strideH": dice.pick(1, 1, 2), "strideW": 1}
            if fields["padding"]:
                x = m.op("PAD", [x, m.constant([[0, 0], [1, 2], [2, 1], [0, 0]], "int32")])
            name, shape, axis = "DEPTHWISE_CONV_2D", [1, size, size, channels], 3
            table = options("DepthwiseConv2D", depthMultiplier=1, **fields)
        else:
            size = dice.pick(1, 3) if index == 0 else 1
            name, shape, axis = "CONV_2D", [dice.pick(8, 22, 24, 72), size, size, channels], 0
            channels, table = shape[0], options("Conv2D", strideH=1, strideW=1)
        x = m.op(name, [x, *parameters(m, dice, x.type, precision.weights, shape, axis)], table)
        if precision == FLOAT and dice.chance(0.3):
            x = m.op("HARD_SWISH", [x])
    m.output(x)


@generates(30)
def transpose_conv(m: Model, dice: Dice) -> None:
    precision = dice.pick(FLOAT, FLOAT, INT8, UINT8, INT16)
    fields = window(dice, dilates=False)
    taps = [dice.integer(1, 5), dice.integer(1, 5)]
    size = [dice.integer(5, 20), dice.integer(5, 20)]
    strides = [fields["strideH"], fields["strideW"]]
    covered = [n - k + 1 if fields["padding"] else n for n, k in zip(size, taps, strict=True)]
    inputs, outputs, kind = dice.pick(*CHANNELS), dice.pick(*CHANNELS), precision.of(dice)
    shape = [2, *(-(-n // s) for n, s in zip(covered, strides, strict=True)), inputs]
    x = m.input(dice.values(shape, kind), kind)
    weights, bias = parameters(m, dice, kind, precision.weights, [outputs, *taps, inputs], 0)
    operands = [m.constant([2, *size, outputs], "int32"), weights, x, bias]
    settings = options("TransposeConv", **fields)
    m.output(m.op("TRANSPOSE_CONV", operands, settings, precision.of(dice)))


@generates(40)
def fully_connected(m: Model, dice: Dice) -> None:
    precision = dice.pick(FLOAT, DYNAMIC, INT8, UINT8, INT16, INT4, Precision("float32", "int4"))
    depth, kind = 2 * dice.pick(*CHANNELS), precision.of(dice)
    x = m.input(dice.values([dice.pick(1, 2, 30), dice.integer(1, 9), depth], kind), kind)
    shape = [dice.pick(*CHANNELS, 300), depth]
    table = options(
        "FullyConnected",
        fusedActivationFunction=dice.pick(NONE, RELU),
        keepNumDims=dice.chance(),
        asymmetricQuantizeInputs=dice.chance(),
    )
    operands = [x, *parameters(m, dice, kind, precision.weights, shape, 0)]
    m.output(m.op("FULLY_CONNECTED", operands, table, precision.of(dice)))


@generates(8)
def blockwise(m: Model, dice: Dice) -> None:
    columns, blocks = dice.pick(4, 20, 70), dice.integer(1, 5)
    scales = dice.rng.uniform(0.01, 0.1, [columns, blocks])
    kind = Type("int4", scales, block_size=32)
    x = m.input(dice.values([dice.pick(1, 3, 40), 32 * blocks]))
    weights = m.constant(dice.values([columns, 32 * blocks], kind), kind)
    bias = m.constant(dice.values([columns]))
    m.output(m.op("FULLY_CONNECTED", [x, weights, bias], options("FullyConnected")))


@generates(40)
def batch_matmul(m: Model, dice: Dice) -> None:
    precision = dice.pick(FLOAT, FLOAT, DYNAMIC, INT8, Precision("int16", "int16"))
    adj_x, adj_y = dice.chance(), dice.chance()
    rows, depth, columns = (dice.pick(*CHANNELS) for _ in range(3))
    batch = dice.shape(0, 2, 3)
    left = [dice.pick(1, n) for n in batch] + ([depth, rows] if adj_x else [rows, depth])
    right = [dice.pick(1, n) for n in batch] + ([columns, depth] if adj_y else [depth, columns])
    kind = precision.of(dice)
    top = 32768 if precision.weights == "int16" else 128
    other = Type(precision.weights, None if precision == FLOAT else 1 / top / np.sqrt(depth))
    make = m.constant if precision == DYNAMIC or dice.chance() else m.input
    operands = [m.input(dice.values(left, kind), kind), make(dice.values(right, other), other)]
    table = options("BatchMatMul", adjX=adj_x, adjY=adj_y, asymmetricQuantizeInputs=dice.chance())
    m.output(m.op("BATCH_MATMUL", operands, table, precision.of(dice)))


@generates(16)
def attention(m: Model, dice: Dice) -> None:
    heads, queries, keys, depth = dice.integer(1, 3), *(dice.pick(1, 5, 32, 50) for _ in range(3))
    q = m.input(dice.values([heads, queries, depth]))
    k, v = (m.input(dice.values([dice.pick(1, heads), keys, depth])) for _ in range(2))
    scores = m.op("BATCH_MATMUL", [q, k], options("BatchMatMul", adjY=True))
    scores = m.op("MUL", [scores, m.constant(depth**-0.5, "float32")], options("Mul"))
    if dice.chance():
        mask = m.input(dice.values([dice.pick(1, queries), dice.pick(1, keys, keys)]))
        scores = m.op("ADD", [mask, scores], options("Add"))
    weights = m.op("SOFTMAX", [scores], options("Softmax", beta=dice.pick(1.0, 0.5)))
    m.output(m.op("BATCH_MATMUL", [weights, v], options("BatchMatMul")))
