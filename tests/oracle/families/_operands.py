"""Operands for operators that take any type."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from builder import Model, Tensor, Type
from family import Dice


def any_type(dice: Dice, *more: str) -> Type:
    """A type of each width that nearly every operator takes, or one of `more`."""
    name = dice.pick("float32", "int32", "int64", "int8", "uint8", "int16", *more)
    return dice.quantized(name) if name in ("int8", "uint8", "int16") else Type(name)


def data(m: Model, dice: Dice, shape: Sequence[int], kind: Type | str) -> Tensor:
    return m.input(dice.values(shape, kind), kind)


def setting(m: Model, dice: Dice, value: ArrayLike, kind: str = "int32") -> Tensor:
    """Indices or sizes, which the model either fixes or takes from the request."""
    return m.constant(value, kind) if dice.chance() else m.input(value, kind)


def index_type(dice: Dice) -> str:
    return dice.pick("int32", "int64")
