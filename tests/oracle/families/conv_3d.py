"""Convolutions over volumes."""

from typing import Any

from builder import Model, Tensor, options
from families._operands import setting
from family import Dice, generates


def convolution(m: Model, dice: Dice) -> tuple[Tensor, Any, list[int], list[int]]:
    """A filter and the options, with the shapes of the larger volume and the smaller one."""
    taps, strides = ([dice.integer(1, 3) for _ in range(3)] for _ in range(2))
    dilations = [dice.pick(1, 1, 2) for _ in range(3)]
    valid, batch = dice.chance(), dice.integer(1, 2)
    channels = [dice.pick(1, 3, 17, 70) for _ in range(2)]
    large, small = [], []
    for tap, stride, dilation in zip(taps, strides, dilations, strict=True):
        reach = (tap - 1) * dilation
        large.append(reach + dice.integer(1, 7))
        small.append((large[-1] - reach * valid - 1) // stride + 1)
    fields = {"padding": int(valid), "fusedActivationFunction": dice.pick(0, 1, 3)}
    for axis, stride, dilation in zip("DHW", strides, dilations, strict=True):
        fields |= {f"stride{axis}": stride, f"dilation{axis}Factor": dilation}
    weights = setting(m, dice, dice.values(taps + channels), "float32")
    return (
        weights,
        options("Conv3D", **fields),
        [batch, *large, channels[0]],
        [batch, *small, channels[1]],
    )


def bias(m: Model, dice: Dice, channels: int) -> list[Tensor]:
    return [setting(m, dice, dice.values([channels]), "float32")] if dice.chance() else []


@generates(20)
def conv_3d(m: Model, dice: Dice) -> None:
    weights, table, large, small = convolution(m, dice)
    inputs = [m.input(dice.values(large)), weights, *bias(m, dice, small[-1])]
    m.output(m.op("CONV_3D", inputs, table))


@generates(20)
def conv_3d_transpose(m: Model, dice: Dice) -> None:
    weights, table, large, small = convolution(m, dice)
    inputs = [setting(m, dice, large), weights, m.input(dice.values(small))]
    m.output(m.op("CONV_3D_TRANSPOSE", inputs + bias(m, dice, large[-1]), table, "float32"))
