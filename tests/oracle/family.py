"""What a family of cases is written with.

A family is a module in families/. Each function marked with `generates` builds one random model,
and is called several times with other seeds:

    @generates(20)
    def gather(m: Model, dice: Dice) -> None:
        data = m.input(dice.values([4, 3], dice.pick("float32", "int8")))
        rows = m.constant(dice.integers(0, 3, [5]))
        m.output(m.op("GATHER", [data, rows], options("Gather", axis=0)))

LiteRT gives the answers, and the output shapes that the function leaves undeclared.

    pytest tests/oracle -k FAMILY                   checks build/tflserve, or $TFLSERVE
    PYTHONPATH=tests/accept tests/oracle/record.py FAMILY FOLDER [GENERATOR...]
                                                    keeps the cases, for tests/accept/conform.py
"""

from __future__ import annotations

import importlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from builder import PACKED_BITS, Model, Type

T = TypeVar("T")


class Dice:
    """Seeded choices. Ranges include both ends."""

    def __init__(self, seed: str) -> None:
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))

    def pick(self, *choices: T) -> T:
        return choices[self.integer(0, len(choices) - 1)]

    def chance(self, probability: float = 0.5) -> bool:
        return self.rng.random() < probability

    def integer(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high, endpoint=True))

    def integers(self, low: int, high: int, shape: Sequence[int]) -> np.ndarray:
        return self.rng.integers(low, high, shape, np.int32, endpoint=True)

    def shape(self, least_rank: int, most_rank: int, largest: int = 5) -> list[int]:
        return [self.integer(1, largest) for _ in range(self.integer(least_rank, most_rank))]

    def values(self, shape: Sequence[int], kind: Type | str = "float32") -> np.ndarray:
        """Floats are normal; integers span their type, up to 16 bits."""
        name = kind if isinstance(kind, str) else kind.name
        if name == "string":
            words = [b"abcdefgh"[: self.integer(0, 8)] for _ in range(int(np.prod(shape)))]
            return np.array(words, "S8").reshape(shape)
        if name == "bool":
            return np.asarray(self.integers(0, 1, shape) == 1)
        if "int" not in name:
            real, imaginary = self.rng.standard_normal([2, *shape])
            return np.asarray(real + 1j * imaginary if "complex" in name else real, name)
        bits = PACKED_BITS.get(name) or min(np.iinfo(name).bits, 16)
        low = 0 if name.startswith("u") else -(1 << bits - 1)
        values = self.integers(low, low + (1 << bits) - 1, shape)
        return np.asarray(values, "int8" if name in PACKED_BITS else name)

    def quantized(self, name: str) -> Type:
        """int8, uint8 or int16 with a scale and a zero point such as a converter would give."""
        if name == "int16":
            return Type(name, self.rng.uniform(1, 8) / 32768)
        middle = 128 if name == "uint8" else 0
        return Type(name, self.rng.uniform(1, 8) / 128, middle + self.integer(-40, 40))


@dataclass(frozen=True)
class Generator:
    build: Callable[[Model, Dice], None]
    count: int


def generates(count: int) -> Callable[[Callable[[Model, Dice], None]], Generator]:
    return lambda build: Generator(build, count)


def families() -> list[str]:
    return sorted(path.stem for path in Path(__file__).with_name("families").glob("[!_]*.py"))


def models(family: str, only: Sequence[str] = ()) -> Iterator[tuple[str, Model]]:
    """Each case of a family, or of some of its generators, under the name GENERATOR-NUMBER."""
    for name, member in vars(importlib.import_module(f"families.{family}")).items():
        if isinstance(member, Generator) and (name in only or not only):
            for number in range(member.count):
                case, model = f"{name}-{number:03}", Model()
                member.build(model, Dice(f"{family}/{case}"))
                yield case, model
