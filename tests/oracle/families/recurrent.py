"""LSTM, RNN and SVDF in their float, hybrid and integer forms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from builder import Model, Tensor, Type, options
from family import Dice, generates

NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


@dataclass
class Weights:
    """Makes weights of one form: float, hybrid or integer."""

    m: Model
    dice: Dice
    form: str
    constant: bool = True

    def add(self, value: np.ndarray, kind: Type | str) -> Tensor:
        return (self.m.constant if self.constant else self.m.input)(value, kind)

    def real(self, *shape: int) -> Tensor:
        return self.add(self.dice.values(shape) / np.sqrt(shape[-1] + 1), "float32")

    def quantized(self, name: str, largest: float, *shape: int) -> Tensor:
        top = np.iinfo(name).max
        scale = largest * self.dice.rng.uniform(0.5, 1) / top
        return self.add(self.dice.integers(-top, top, shape), Type(name, scale))

    def matrix(self, *shape: int) -> Tensor:
        if self.form == "float":
            return self.real(*shape)
        return self.quantized("int8", 2 / np.sqrt(shape[-1]), *shape)

    def peephole(self, units: int) -> Tensor:
        return self.quantized("int16", 1, units) if self.form == "integer" else self.matrix(units)

    def gain(self, units: int) -> Tensor:
        return self.quantized("int16", 2, units) if self.form == "integer" else self.real(units)

    def bias(self, units: int) -> Tensor:
        if self.form == "integer":
            return self.add(self.dice.integers(-3000, 3000, [units]), Type("int32", 1e-4))
        return self.real(units)


def size(dice: Dice) -> int:
    return dice.pick(3, 7, 16, 20, 33, 70)


def sequence_shape(dice: Dice, batch: int, depth: int, time_major: bool) -> list[int]:
    steps = dice.pick(1, 3, 9, 30)
    return [steps, batch, depth] if time_major else [batch, steps, depth]


@dataclass
class Lstm:
    """One direction of an LSTM."""

    w: Weights
    coupled: bool
    units: int
    width: int = 0  # Of its projection, if it has one.
    peepholes: bool = False
    diagonal: bool = False

    def gates(self, make: Callable[..., Tensor], *shape: int) -> list[Tensor | None]:
        return [None if self.coupled else make(*shape), *(make(*shape) for _ in range(3))]

    def weights(self, depth: int) -> list[Tensor | None]:
        w, units, width = self.w, self.units, self.width or self.units
        return [
            *self.gates(w.matrix, units, depth),
            *(self.gates(w.real, units) if self.diagonal else self.gates(w.matrix, units, width)),
            *(self.gates(w.peephole, units)[:3] if self.peepholes else [None] * 3),
            *self.gates(w.bias, units),
            w.matrix(width, units) if self.width else None,
            w.bias(width) if self.width and w.dice.chance() else None,
        ]

    def state(
        self, batch: int, hidden: Type | str = "float32", cell: Type | str = "float32"
    ) -> list[Tensor]:
        variable = self.w.m.variable
        return [
            variable(hidden, [batch, self.width or self.units]),
            variable(cell, [batch, self.units]),
        ]


def any_lstm(w: Weights, coupled: bool) -> Lstm:
    dice = w.dice
    return Lstm(w, coupled, size(dice), size(dice) * dice.chance(0.4), dice.chance(0.4))


def lstm_options(dice: Dice) -> dict[str, float]:
    return {
        "fusedActivationFunction": dice.pick(TANH, TANH, RELU_N1_TO_1),
        "cellClip": dice.pick(0, 0.7),
        "projClip": dice.pick(0, 0.3),
        "asymmetricQuantizeInputs": dice.chance(),
    }


def run_lstm(
    m: Model,
    dice: Dice,
    x_type: Type,
    inputs: list[Any],
    batch: int,
    depth: int,
    middle: Sequence[Type] = (),
) -> None:
    """Either a sequence, or two single steps that share their state."""
    fields, hidden = lstm_options(dice), inputs[17].type
    diagonal = len(m.raw.tensors[inputs[7].index].shape) == 1
    if diagonal or dice.chance(0.7):
        time_major = dice.chance()
        table = options("UnidirectionalSequenceLSTM", timeMajor=time_major, **fields)
        calls = [("UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_shape(dice, batch, depth, time_major))]
    else:
        table, calls = options("LSTM", **fields), [("LSTM", [batch, depth])] * 2
    for name, shape in calls:
        m.output(m.op(name, [m.input(dice.values(shape, x_type), x_type), *inputs], table, hidden))
        m.raw.operators[-1].intermediates = [m.tensor(kind, [0]).index for kind in middle]


@generates(50)
def lstm(m: Model, dice: Dice) -> None:
    form = dice.pick("float", "hybrid")
    cell = any_lstm(Weights(m, dice, form, dice.chance(0.8)), dice.chance(0.3))
    cell.diagonal = not cell.width and dice.chance(0.2)
    batch, depth = dice.pick(1, 2, 14), size(dice)
    gains = cell.gates(cell.w.gain, cell.units) if dice.chance(0.3) else [None] * 4
    inputs = [*cell.weights(depth), *cell.state(batch), *gains]
    run_lstm(m, dice, Type("float32"), inputs, batch, depth)


@generates(50)
def integer_lstm(m: Model, dice: Dice) -> None:
    cell = any_lstm(Weights(m, dice, "integer"), dice.chance(0.3))
    if cell.peepholes and cell.width:
        cell.width = cell.units  # LiteRT takes the one for the other.
    batch, depth = dice.pick(1, 2, 14), size(dice)
    inner = Type("int8", dice.rng.uniform(1, 2) / 256, dice.integer(-20, 20))
    hidden = Type("int8", 1 / 128, dice.integer(-20, 20)) if cell.width else inner
    state = cell.state(batch, hidden, Type("int16", 2.0 ** -dice.integer(9, 15)))
    gains = cell.gates(cell.w.gain, cell.units) if dice.chance(0.4) else [None] * 4
    middle = [Type("int16", dice.rng.uniform(1, 3) / 4096) for _ in range(4)] + [inner]
    inputs = [*cell.weights(depth), *state, *gains]
    run_lstm(m, dice, dice.quantized("int8"), inputs, batch, depth, middle)


def second_input(
    m: Model, dice: Dice, shape: list[int], time_major: bool
) -> tuple[Tensor | None, bool]:
    """A bidirectional layer's second input, if it has one, and whether there are weights for it."""
    use = dice.pick("none", "both", "backward" if time_major else "none")
    return None if use == "none" else m.input(dice.values(shape)), use == "both"


@generates(25)
def bidirectional_lstm(m: Model, dice: Dice) -> None:
    w = Weights(m, dice, dice.pick("float", "hybrid"))
    forward = any_lstm(w, dice.chance(0.3))
    backward = Lstm(w, forward.coupled, forward.units, forward.width, dice.chance())
    time_major, merged, depth = dice.chance(), dice.chance(), size(dice)
    # LiteRT overruns its state where batches come first and the outputs are merged.
    batch = dice.pick(1, 3, 13) if time_major or not merged else 1
    shape = sequence_shape(dice, batch, depth, time_major)
    inputs = [m.input(dice.values(shape)), *forward.weights(depth), *backward.weights(depth)]
    second, weighted = second_input(m, dice, shape, time_major)
    inputs += [*forward.state(batch), *backward.state(batch), second]
    for cell in (forward, backward):
        inputs += cell.gates(w.matrix, cell.units, depth) if weighted else [None] * 4
    table = options(
        "BidirectionalSequenceLSTM", timeMajor=time_major, mergeOutputs=merged, **lstm_options(dice)
    )
    m.output(*m.ops("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, table, ["float32"] * (2 - merged)))


@generates(12)
def basic_lstm(m: Model, dice: Dice) -> None:
    batch, depth, units = dice.pick(1, 3), size(dice), size(dice)
    shape = [4 * units, depth + units]
    if dice.chance():
        byte = cell = gate = Type("float32")
        w = Weights(m, dice, "float")
        weights = [w.matrix(*shape), w.bias(4 * units)]
    else:
        byte, cell, gate = Type("uint8", 1 / 128, 128), Type("int16", 2**-11), Type("int16", 2**-12)
        kind = Type("uint8", 0.004, dice.integer(100, 150))
        bias = m.constant(dice.integers(-9000, 9000, shape[:1]), Type("int32", 0.004 / 128))
        weights = [m.constant(dice.values(shape, kind), kind), bias]
    x, last = (m.input(dice.values([batch, n], byte), byte) for n in (depth, units))
    inputs = [x, last, *weights, m.input(dice.values([batch, units], cell), cell)]
    table = options("LSTM", fusedActivationFunction=TANH, kernelType=1)
    m.output(*m.ops("LSTM", inputs, table, [byte, cell, byte, gate])[:2])


@generates(30)
def rnn(m: Model, dice: Dice) -> None:
    w = Weights(m, dice, dice.pick("float", "hybrid"), dice.chance(0.8))
    batch, depth, time_major = dice.pick(1, 2, 13), size(dice), dice.chance()
    fields = {
        "fusedActivationFunction": dice.pick(NONE, RELU, RELU6, TANH),
        "asymmetricQuantizeInputs": dice.chance(),
    }

    def direction(units: int) -> list[Tensor]:
        state = m.variable("float32", [batch, units])
        return [w.matrix(units, depth), w.matrix(units, units), w.bias(units), state]

    units, shape = size(dice), sequence_shape(dice, batch, depth, time_major)
    name = dice.pick("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
    inputs: list[Tensor | None] = [
        m.input(dice.values([batch, depth] if name == "RNN" else shape)),
        *direction(units),
    ]
    if name == "RNN":
        m.output(*(m.op(name, inputs, options("RNN", **fields)) for _ in range(2)))
    elif name.startswith("UNI"):
        m.output(m.op(name, inputs, options("SequenceRNN", timeMajor=time_major, **fields)))
    else:
        merged, (second, weighted) = dice.chance(), second_input(m, dice, shape, time_major)
        inputs += [*direction(units), second]
        inputs += [w.matrix(units, depth) if weighted else None for _ in range(2)]
        table = options(
            "BidirectionalSequenceRNN", timeMajor=time_major, mergeOutputs=merged, **fields
        )
        m.output(*m.ops(name, inputs, table, ["float32"] * (2 - merged)))


@generates(20)
def svdf(m: Model, dice: Dice) -> None:
    form = dice.pick("float", "hybrid", "integer")
    w = Weights(m, dice, form)
    batch, depth, units = dice.pick(1, 3), size(dice), size(dice)
    rank, memory = dice.integer(1, 3), dice.pick(1, 3, 10)
    if form == "integer":
        kind, state, activation = dice.quantized("int8"), Type("int16", 1 / 2048), RELU
        time = w.quantized("int16", 0.5, units * rank, memory)
    else:
        kind, state, activation = Type("float32"), Type("float32"), dice.pick(NONE, RELU, TANH)
        time = w.matrix(units * rank, memory)
    rest = [w.matrix(units * rank, depth), time, w.bias(units) if dice.chance() else None]
    rest.append(m.variable(state, [batch, units * rank * memory]))
    table = options(
        "SVDF",
        rank=rank,
        fusedActivationFunction=activation,
        asymmetricQuantizeInputs=dice.chance(),
    )
    for _ in range(4):
        m.output(m.op("SVDF", [m.input(dice.values([batch, depth], kind), kind), *rest], table))
