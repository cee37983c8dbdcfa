"""Reductions, normalizations, pooling and bilinear resizing."""

import numpy as np

from builder import Model, Tensor, Type, options
from family import Dice, generates

QUANTIZED = ("int8", "uint8", "int16")
SHAPES = ([7], [300, 3], [5, 131], [2, 70, 20], [3, 1, 4, 67], [2, 3, 2, 3, 5], [1, 9, 9, 16])


def operand(m: Model, dice: Dice, shape: list[int], name: str) -> Tensor:
    return m.input(dice.values(shape, name), dice.quantized(name) if name in QUANTIZED else name)


def some_axes(m: Model, dice: Dice, rank: int) -> Tensor:
    axes = [axis - dice.pick(0, rank) for axis in range(rank) if dice.chance()]
    return m.constant(axes or [-1], "int32")


@generates(70)
def reduce(m: Model, dice: Dice) -> None:
    op = dice.pick("SUM", "MEAN", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
    logical = op in ("REDUCE_ANY", "REDUCE_ALL")
    name = "bool" if logical else dice.pick("float32", "float32", "int32", "int64", *QUANTIZED)
    shape = dice.pick(*SHAPES)
    data = operand(m, dice, shape, name)
    out = data.type
    if name in QUANTIZED and op in ("SUM", "MEAN"):
        usual = dice.quantized(name)
        out = Type(name, np.asarray(usual.scale) * (20 if op == "SUM" else 1), usual.zero_point)
    table = options("Reducer", keepDims=dice.chance())
    m.output(m.op(op, [data, some_axes(m, dice, len(shape))], table, out))


@generates(8)
def product(m: Model, dice: Dice) -> None:
    shape = dice.pick(*SHAPES)
    values = dice.pick(1 + dice.values(shape) / 50, dice.integers(-2, 2, shape) | 1)
    inputs = [m.input(values), some_axes(m, dice, len(shape))]
    m.output(m.op("REDUCE_PROD", inputs, options("Reducer", keepDims=dice.chance())))


@generates(4)
def quantized_product(m: Model, dice: Dice) -> None:
    name = dice.pick("int8", "int16")
    inputs = [operand(m, dice, [40, dice.integer(1, 3)], name), m.constant([1], "int32")]
    out = Type(name, 0.5 if name == "int8" else 0.002)
    m.output(m.op("REDUCE_PROD", inputs, options("Reducer"), out))


@generates(20)
def arg_extreme(m: Model, dice: Dice) -> None:
    shape = dice.pick(*SHAPES)
    data = operand(m, dice, shape, dice.pick("float32", "int8", "uint8", "int32", "bool"))
    axis = m.constant([dice.pick(-1, dice.integer(0, len(shape) - 1))], dice.pick("int32", "int64"))
    op, table = dice.pick(("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"))
    out, code = dice.pick(("int32", 2), ("int64", 4))
    m.output(m.op(op, [data, axis], options(table, outputType=code), out))


@generates(12)
def cumsum(m: Model, dice: Dice) -> None:
    shape = dice.pick(*SHAPES)
    data = operand(m, dice, shape, dice.pick("float32", "int32", "int64"))
    axis = m.constant(dice.integer(-len(shape), len(shape) - 1), "int32")
    table = options("Cumsum", exclusive=dice.chance(), reverse=dice.chance())
    m.output(m.op("CUMSUM", [data, axis], table))


@generates(30)
def normalize(m: Model, dice: Dice) -> None:
    op = dice.pick("SOFTMAX", "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
    name = dice.pick("float32", *(QUANTIZED if op == "SOFTMAX" else QUANTIZED[:2]))
    least = 0 if name == "uint8" else -128
    out = {
        "SOFTMAX": Type(name, 1 / 32768) if name == "int16" else Type(name, 1 / 256, least),
        "LOG_SOFTMAX": Type(name, 1 / 16, least + 255),
        "L2_NORMALIZATION": Type(name, 1 / 128, least + 128),
    }[op]
    table = {
        "SOFTMAX": options("Softmax", beta=dice.pick(1.0, 0.5, 2.0)),
        "L2_NORMALIZATION": options("L2Norm"),
    }.get(op)
    shape = dice.pick(*SHAPES[:5], [2, 1000])
    data = operand(m, dice, shape, name)
    m.output(m.op(op, [data], table, name if name == "float32" else out))


@generates(5)
def local_response(m: Model, dice: Dice) -> None:
    table = options(
        "LocalResponseNormalization",
        radius=dice.integer(0, 30),
        bias=dice.pick(1.0, 2.0),
        alpha=dice.pick(1e-4, 0.5),
        beta=dice.pick(0.5, 0.75),
    )
    m.output(m.op("LOCAL_RESPONSE_NORMALIZATION", [m.input(dice.values([2, 2, 3, 19]))], table))


def image_shape(dice: Dice, least: int, most: int) -> list[int]:
    height, width = dice.integer(least, most), dice.integer(least, most)
    return [dice.integer(1, 2), height, width, dice.pick(1, 3, 16, 21, 70, 130)]


@generates(50)
def pool(m: Model, dice: Dice) -> None:
    op = dice.pick("AVERAGE_POOL_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
    name = "float32" if op == "L2_POOL_2D" else dice.pick("float32", *QUANTIZED)
    shape = image_shape(dice, 3, 22)
    large = dice.chance(0.3)
    table = options(
        "Pool2D",
        padding=0 if large else dice.integer(0, 1),
        strideH=1 if large else dice.integer(1, 3),
        strideW=1 if large else dice.integer(1, 3),
        filterHeight=dice.integer(9, 30) if large else dice.integer(2, 3),
        filterWidth=dice.integer(9, 30) if large else dice.integer(1, 3),
        fusedActivationFunction=dice.pick(0, 0, 1, 2, 3),
    )
    m.output(m.op(op, [operand(m, dice, shape, name)], table))


@generates(36)
def resize_bilinear(m: Model, dice: Dice) -> None:
    data = operand(m, dice, image_shape(dice, 1, 9), dice.pick("float32", *QUANTIZED))
    corners, centers = dice.pick((False, False), (True, False), (False, True))
    table = options("ResizeBilinear", alignCorners=corners, halfPixelCenters=centers)
    m.output(m.op("RESIZE_BILINEAR", [data, m.constant(dice.integers(1, 20, [2]))], table))
