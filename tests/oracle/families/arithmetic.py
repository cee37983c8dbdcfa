"""Elementwise operators and conversions."""

import numpy as np

from builder import Model, Type, options
from family import Dice, generates

QUANTIZED = ("int8", "uint8", "int16")
SIGNED = ("int8", "int16")
BYTES = ("int8", "uint8")
SHAPES: tuple[list[int], ...] = ([], [1], [37], [5, 3], [2, 1100], [3, 41, 3], [2, 3, 9, 17])


def broadcasting_shapes(dice: Dice, op: str = "") -> list[list[int]]:
    whole = dice.pick(*SHAPES)
    part = [1 if dice.chance(0.4) else dim for dim in whole][dice.integer(0, len(whole)) :]
    if op == "PRELU":
        return [whole, part]
    other = [1 if dice.chance(0.15) else dim for dim in whole]
    return dice.pick([whole, whole], [other, part], [part, other])


def nonzero(values: np.ndarray, zero: object = 0) -> np.ndarray:
    return np.where(values == zero, values + 1, values)


def activation_of(op: str, dice: Dice) -> object:
    if op not in ("ADD", "SUB", "MUL", "DIV"):
        return None
    return options(op.title(), fusedActivationFunction=dice.pick(0, 0, 1, 2, 3))


BINARY_TYPES = {
    "ADD": ("float32", "int32", "int64", "int16"),
    "SUB": ("float32", "int32", "int64"),
    "MUL": ("float32", "int32", "int64", "uint32"),
    "DIV": ("float32", "int32"),
    "MAXIMUM": ("float32", "int8", "uint8", "int16", "int32", "int64"),
    "MINIMUM": ("float32", "int8", "uint8", "int16", "int32", "int64"),
    "SQUARED_DIFFERENCE": ("float32", "int32"),
    "FLOOR_DIV": ("float32", "int8", "int16", "int32"),
    "FLOOR_MOD": ("float32", "int8", "int16", "int32", "int64"),
    "PRELU": ("float32",),
    "LOGICAL_AND": ("bool",),
    "LOGICAL_OR": ("bool",),
    "BITWISE_XOR": ("int8", "uint8", "int16", "uint16", "int32", "uint32"),
    "RIGHT_SHIFT": ("int8", "uint8", "int16", "uint16", "int32", "uint32"),
}


@generates(70)
def binary(m: Model, dice: Dice) -> None:
    op = dice.pick(*BINARY_TYPES)
    kind = dice.pick(*BINARY_TYPES[op])
    a, b = (dice.values(shape, kind) for shape in broadcasting_shapes(dice, op))
    if "DIV" in op or "MOD" in op:
        b = nonzero(b)
    if op == "RIGHT_SHIFT":
        b = dice.integers(0 if kind.startswith("u") else -3, 40, b.shape)
    if kind == "int16":
        a, b = a // 2, b // 2 | 1
    table = None if kind == "uint32" else activation_of(op, dice)
    m.output(m.op(op, [m.input(a, kind), m.input(b, kind)], table))


@generates(8)
def half_precision(m: Model, dice: Dice) -> None:
    a, b = (m.input(dice.values(shape, "float16")) for shape in broadcasting_shapes(dice))
    op = dice.pick("ADD", "MUL", "MAXIMUM", "MINIMUM")
    m.output(m.op(op, [a, b], activation_of(op, dice)), m.op(dice.pick("SIN", "FLOOR", "NEG"), [a]))


@generates(10)
def power(m: Model, dice: Dice) -> None:
    first, second = broadcasting_shapes(dice)
    if dice.chance():
        a, b = dice.integers(-5, 5, first), dice.integers(0, 9, second)
    else:
        a = np.abs(dice.values(first))
        b = dice.pick(dice.values(second), dice.integers(0, 4, second).astype("float32"))
    m.output(m.op("POW", [m.input(a), m.input(b)]))


@generates(50)
def quantized_binary(m: Model, dice: Dice) -> None:
    op = dice.pick("ADD", "SUB", "MUL", "ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "PRELU")
    name = dice.pick(*{"SQUARED_DIFFERENCE": ["int8"], "PRELU": BYTES}.get(op, QUANTIZED))
    kinds = [dice.quantized(name) for _ in range(3)]
    shapes = broadcasting_shapes(dice, op)
    a, b = (dice.values(shape, name) for shape in shapes)
    if op == "DIV":  # LiteRT's shift overflows on the smallest quotients.
        small = np.abs(a.astype(int) - kinds[0].zero_point) < np.iinfo(name).max // 8
        a = np.where(small, np.iinfo(name).max, a)
    inputs = [m.input(a, kinds[0]), m.input(nonzero(b, kinds[1].zero_point), kinds[1])]
    m.output(m.op(op, inputs, activation_of(op, dice), kinds[2]))


@generates(36)
def compare(m: Model, dice: Dice) -> None:
    op = dice.pick("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    extra = ("bool", "string") if op in ("EQUAL", "NOT_EQUAL") else ()
    name = dice.pick("float32", "int32", "int64", "int8", "uint8", "int8", *extra)
    inputs = []
    for shape in broadcasting_shapes(dice):
        values = dice.values(shape, name) if name in extra else dice.integers(0, 9, shape)
        scale = dice.pick(0.0007, 0.003, 0.02, 0.3) if name in QUANTIZED else None
        inputs.append(m.input(values, Type(name, scale, dice.integer(0, 3))))
    m.output(m.op(op, inputs, out="bool"))


# Each operator, and the quantized types that LiteRT takes for it besides float32.
UNARY = {
    **dict.fromkeys(("NEG", "SIGN", "SQUARE", "SIN", "COS", "FLOOR", "CEIL", "ROUND"), ()),
    **dict.fromkeys(("ABS", "SQRT", "RSQRT", "EXP", "LOG"), SIGNED),
    **dict.fromkeys(("RELU", "RELU6", "LEAKY_RELU", "GELU", "LOGISTIC", "TANH"), QUANTIZED),
    **dict.fromkeys(("RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH"), BYTES),
    "ELU": ("int8",),
}


def unary_options(op: str, dice: Dice) -> object:
    if op == "LEAKY_RELU":
        return options("LeakyRelu", alpha=dice.pick(0.01, 0.2, 1.5))
    return options("Gelu", approximate=dice.chance()) if op == "GELU" else None


@generates(4)
def float_unary(m: Model, dice: Dice) -> None:
    values = dice.values(dice.pick(*SHAPES[2:])) * dice.pick(0.1, 1, 10)
    signed, positive = m.input(values, "float32"), m.input(np.abs(values), "float32")
    for op in UNARY:
        operand = positive if op in ("SQRT", "RSQRT", "LOG") else signed
        m.output(m.op(op, [operand], unary_options(op, dice)))


def fixed_output(op: str, name: str) -> Type:
    """The only quantization that LiteRT takes for LOGISTIC and TANH."""
    if name == "int16":
        return Type(name, 1 / 32768)
    least = 0 if name == "uint8" else -128
    return Type(name, 1 / 256, least) if op == "LOGISTIC" else Type(name, 1 / 128, least + 128)


@generates(70)
def quantized_unary(m: Model, dice: Dice) -> None:
    name = dice.pick(*QUANTIZED)
    op = dice.pick(*(op for op, types in UNARY.items() if name in types))
    usual = dice.quantized(name)
    stretch = 1 if op == "EXP" else dice.pick(0.25, 1, 4)
    kind = Type(name, np.asarray(usual.scale) * stretch, usual.zero_point)
    values = dice.values([700], name)
    if op in ("SQRT", "RSQRT", "LOG"):
        values = np.maximum(values, kind.zero_point)
    out = fixed_output(op, name) if op in ("LOGISTIC", "TANH") else dice.quantized(name)
    m.output(m.op(op, [m.input(values, kind)], unary_options(op, dice), out))


CASTABLE = (
    *QUANTIZED,
    "uint16",
    "int32",
    "uint32",
    "int64",
    "bool",
    "float16",
    "float32",
    "float64",
)


@generates(12)
def cast(m: Model, dice: Dice) -> None:
    name = dice.pick(*CASTABLE)
    values = dice.values([600], name)
    source = m.input(np.abs(values * 20) if values.dtype.kind == "f" else values, name)
    for target in CASTABLE:
        m.output(m.op("CAST", [source], out=target))


@generates(30)
def requantize(m: Model, dice: Dice) -> None:
    source, target = dice.pick(
        *[("float32", name) for name in QUANTIZED],
        *[(name, "float32") for name in QUANTIZED],
        *[(a, b) for a in ("int8", "uint8") for b in QUANTIZED if (a, b) != ("uint8", "int16")],
        *[("int16", name) for name in ("int8", "int16", "int32")],
        ("int32", "int8"),
    )
    shape = dice.pick(*SHAPES[2:])

    def kind(name: str) -> Type:
        if name in ("float32", "int32"):
            return Type(name, 1e-4 if name == "int32" else None)
        if "float32" in (source, target) and name == "int8" and dice.chance(0.7):
            axis = dice.integer(0, len(shape) - 1)
            return Type(name, dice.rng.uniform(0.01, 0.05, shape[axis]), 0, axis)
        return dice.quantized(name)

    op = "DEQUANTIZE" if target == "float32" else "QUANTIZE"
    m.output(m.op(op, [m.input(dice.values(shape, source), kind(source))], out=kind(target)))


@generates(6)
def fake_quant(m: Model, dice: Dice) -> None:
    low, high = -dice.rng.uniform(0, 2), dice.rng.uniform(0.1, 3)
    table = options("FakeQuant", min=low, max=high, numBits=dice.pick(2, 4, 8, 16))
    m.output(m.op("FAKE_QUANT", [m.input(dice.values([1500]))], table))
