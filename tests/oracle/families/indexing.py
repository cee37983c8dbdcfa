"""Operators that pick, place or fold elements by index or by condition."""

from collections.abc import Sequence

import numpy as np

from builder import Model, Type, options
from families._operands import any_type, data, index_type, setting
from family import Dice, generates

FOLDS = ("STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MINIMUM", "STABLEHLO_MAXIMUM")


def tuples(dice: Dice, batch: Sequence[int], dims: Sequence[int]) -> np.ndarray:
    return dice.rng.integers(dims, size=[*batch, len(dims)])


def combiner(m: Model, op: str | None, kind: str) -> int:
    body = m.subgraph()
    total, value = body.parameter(kind, [1]), body.parameter(kind, [1])
    body.output(body.op(op, [total, value]) if op else value)
    return body.index


@generates(30)
def gather(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 4)
    axis = dice.integer(0, len(shape) - 1)
    batch = dice.integer(0, axis)
    picks = shape[:batch] + dice.pick([], [1], [300], dice.shape(1, 2))
    x = data(m, dice, shape, any_type(dice, "bool", "string" if len(shape) == 1 else "float16"))
    name = dice.pick("int16", "int32", "int64")
    indices = setting(m, dice, dice.integers(0, shape[axis] - 1, picks), name)
    table = options("Gather", axis=dice.pick(axis, axis - len(shape)), batchDims=batch)
    m.output(m.op("GATHER", [x, indices], table))


@generates(5)
def gather_int4(m: Model, dice: Dice) -> None:
    kind = Type("int4", 0.25)
    table = m.constant(dice.values([6, 2 * dice.integer(1, 9)], kind), kind)
    rows = m.op("GATHER", [table, m.input(dice.integers(0, 5, [4]))], options("Gather"))
    m.output(m.op("DEQUANTIZE", [rows], out="float32"))


@generates(15)
def gather_nd(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 4)
    indices = tuples(dice, dice.pick([], [300], [2, 3]), shape[: dice.integer(1, len(shape))])
    x = data(m, dice, shape, any_type(dice, "bool", "string"))
    m.output(m.op("GATHER_ND", [x, setting(m, dice, indices, index_type(dice))]))


@generates(30)
def select(m: Model, dice: Dice) -> None:
    shape, kind = [*dice.shape(0, 3), dice.pick(2, 17, 70)], any_type(dice, "bool")
    condition = data(m, dice, dice.pick(shape, shape[:1], []), "bool")
    values = [data(m, dice, shape, kind) for _ in range(2)]
    m.output(m.op("SELECT", [condition, *values], out=kind))
    shapes = [[dice.pick(d, d, 1) for d in shape[dice.pick(0, 0, 1) :]] for _ in range(3)]
    shapes[dice.integer(0, 2)][-1:] = shape[-1:]
    inputs = [data(m, dice, shapes[0], "bool"), *(data(m, dice, s, kind) for s in shapes[1:])]
    m.output(m.op("SELECT_V2", inputs, out=kind))


@generates(12)
def where(m: Model, dice: Dice) -> None:
    shape, name = dice.shape(1, 4), dice.pick("bool", "float32", "int8", "uint32", "int64")
    kept = dice.rng.random(shape) < dice.pick(0, 0.3, 1)
    m.output(m.op("WHERE", [m.input(dice.values(shape, name) * kept, name)], out="int64"))


@generates(10)
def diagonals(m: Model, dice: Dice) -> None:
    shape, kind = dice.shape(2, 4), any_type(dice)
    diagonal = data(m, dice, [*shape[:-2], min(shape[-2:])], kind)
    m.output(m.op("MATRIX_DIAG", [diagonal]))
    m.output(m.op("MATRIX_SET_DIAG", [data(m, dice, shape, kind), diagonal]))


@generates(12)
def one_hot(m: Model, dice: Dice) -> None:
    shape, name = dice.shape(0, 3), dice.pick("float32", "int32", "int64", "int8", "bool")
    inputs = [m.input(dice.integers(-1, 6, shape), index_type(dice))]
    inputs += [setting(m, dice, dice.integer(1, 6)), *(data(m, dice, [], name) for _ in range(2))]
    m.output(m.op("ONE_HOT", inputs, options("OneHot", axis=dice.integer(-1, len(shape))), name))


@generates(15)
def scatter_nd(m: Model, dice: Dice) -> None:
    shape, batch = dice.shape(1, 4), dice.shape(1, 2)
    depth, name = dice.integer(1, len(shape)), dice.pick("float32", "int8", "int64", "bool")
    indices = setting(m, dice, tuples(dice, batch, shape[:depth]))
    updates = data(m, dice, batch + shape[depth:], name)
    m.output(m.op("SCATTER_ND", [indices, updates, setting(m, dice, shape)], out=name))


@generates(12)
def sparse_to_dense(m: Model, dice: Dice) -> None:
    shape, count, index = dice.shape(1, 4), dice.integer(1, 6), index_type(dice)
    indices, name = tuples(dice, [count], shape), dice.pick("float32", "int8", "int64")
    inputs = [m.input(indices.ravel() if len(shape) == 1 else indices, index)]
    inputs += [setting(m, dice, shape, index), data(m, dice, dice.pick([], [count]), name)]
    inputs.append(data(m, dice, [], name))
    m.output(m.op("SPARSE_TO_DENSE", inputs, options("SparseToDense"), name))


@generates(12)
def segments(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 4, 7)
    x = data(m, dice, shape, dice.pick("float32", "int32"))
    ordered = np.cumsum([0, *dice.integers(0, 1, [shape[0] - 1])])
    m.output(m.op("SEGMENT_SUM", [x, setting(m, dice, ordered)]))
    ids = setting(m, dice, dice.integers(-1, 3, shape[: dice.integer(1, len(shape))]))
    count = setting(m, dice, dice.pick(4, 5))
    for fold in ("SUM", "PROD", "MAX", "MIN"):
        m.output(m.op(f"UNSORTED_SEGMENT_{fold}", [x, ids, count]))


@generates(20)
def top_k(m: Model, dice: Dice) -> None:
    shape, kind = [*dice.shape(0, 2), dice.pick(1, 9, 100, 700)], any_type(dice)
    values = dice.values(shape, kind)
    x = m.input(np.sort(values) if dice.chance(0.3) else values, kind)
    k = setting(m, dice, min(dice.pick(1, 5, 60), shape[-1]), dice.pick("int32", "int16"))
    m.output(*m.ops("TOPK_V2", [x, k], None, [kind, dice.pick("int32", "int16")]))


@generates(12)
def unique(m: Model, dice: Dice) -> None:
    kind, (index, code) = any_type(dice), dice.pick(("int32", 2), ("int64", 4))
    values = dice.rng.choice(dice.values([dice.pick(3, 400)], kind), dice.pick(1, 20, 900))
    table = options("Unique", idxOutType=code)
    m.output(*m.ops("UNIQUE", [m.input(values, kind)], table, [kind, index]))


@generates(30)
def embedding_lookup(m: Model, dice: Dice) -> None:
    rows, block = dice.integer(2, 9), dice.pick(4, 32)
    shape = [rows, block * dice.integer(1, 3)]
    name = dice.pick("float32", "int8", "uint8", "int4", "int4", "int2", "int2")
    kinds = [Type(name, 0.03), Type(name, dice.rng.uniform(0.01, 1, rows))]
    if name in ("int4", "int2"):
        scales = dice.rng.uniform(0.01, 1, [rows, shape[1] // block])
        kinds.append(Type(name, scales, block_size=block))
    kind = Type(name) if name == "float32" else dice.pick(*kinds)
    inputs = [m.input(dice.integers(0, rows - 1, [5])), m.constant(dice.values(shape, kind), kind)]
    out = "float32" if name == "float32" else dice.pick("float32", "float32", "float16")
    m.output(m.op("EMBEDDING_LOOKUP", inputs, out=out))


@generates(10)
def embedding_lookup_sparse(m: Model, dice: Dice) -> None:
    dense, shape = dice.shape(2, 3), dice.shape(2, 3)
    indices = np.unique(tuples(dice, [8], dense), axis=0)
    inputs = [m.input(dice.integers(0, shape[0] - 1, [len(indices)])), m.input(indices, "int32")]
    inputs += [setting(m, dice, dense), m.input(dice.rng.uniform(0.5, 2, len(indices)), "float32")]
    inputs.append(data(m, dice, shape, "float32"))
    table = options("EmbeddingLookupSparse", combiner=dice.integer(0, 2))
    m.output(m.op("EMBEDDING_LOOKUP_SPARSE", inputs, table, "float32"))


@generates(10)
def hashtable_lookup(m: Model, dice: Dice) -> None:
    keys, name = np.unique(dice.integers(-9, 9, [9])), dice.pick("float32", "int8", "string")
    shape = [len(keys)] + ([] if name == "string" else dice.shape(0, 2))
    inputs = [m.input(dice.integers(-10, 10, [12])), setting(m, dice, keys)]
    inputs.append(m.constant(dice.values(shape, name)))
    m.output(*m.ops("HASHTABLE_LOOKUP", inputs, None, [name, "uint8"]))


class Windows:
    """The layout that StableHLO's gather and scatter share."""

    def __init__(self, m: Model, dice: Dice) -> None:
        self.operand = dice.shape(1, 4)
        axes = dice.rng.permutation(len(self.operand)).tolist()
        self.start_axes = axes[: dice.integer(1, len(axes))]
        self.dropped = sorted(axis for axis in axes if dice.chance(0.3))
        self.sizes = [
            1 if axis in self.dropped else dice.integer(1, dim)
            for axis, dim in enumerate(self.operand)
        ]
        kept = [size for axis, size in enumerate(self.sizes) if axis not in self.dropped]
        batch = dice.shape(1, 2, 3)
        rank = len(batch) + len(kept)
        self.window_axes = sorted(dice.rng.permutation(rank)[: len(kept)].tolist())
        self.vector_axis = dice.integer(0, len(batch))
        shape = [*batch[: self.vector_axis], len(self.start_axes), *batch[self.vector_axis :]]
        self.indices = m.input(dice.integers(-1, 3, shape), index_type(dice))
        self.stack = [(kept if axis in self.window_axes else batch).pop(0) for axis in range(rank)]


@generates(25)
def stablehlo_gather(m: Model, dice: Dice) -> None:
    w, kind = Windows(m, dice), any_type(dice)
    table = options(
        "StablehloGather",
        offsetDims=w.window_axes,
        collapsedSliceDims=w.dropped,
        startIndexMap=w.start_axes,
        indexVectorDim=w.vector_axis,
        sliceSizes=w.sizes,
    )
    inputs = [data(m, dice, w.operand, kind), w.indices]
    m.output(m.op("STABLEHLO_GATHER", inputs, table, m.tensor(kind, w.stack)))


@generates(25)
def stablehlo_scatter(m: Model, dice: Dice) -> None:
    w, name = Windows(m, dice), dice.pick("float32", "int32", "int64", "int8", "float16")
    # Which of two plain updates to one element wins is not defined, so only a batch that is
    # walked first, as LiteRT and the daemon both do, may use them.
    batch_first = w.window_axes == list(range(len(w.stack)))[len(w.stack) - len(w.window_axes) :]
    fold = None if batch_first and dice.chance() else dice.pick(*FOLDS)
    table = options(
        "StablehloScatter",
        updateWindowDims=w.window_axes,
        insertedWindowDims=w.dropped,
        scatterDimsToOperandDims=w.start_axes,
        indexVectorDim=w.vector_axis,
        updateComputationSubgraphIndex=combiner(m, fold, name),
    )
    inputs = [data(m, dice, w.operand, name), w.indices, data(m, dice, w.stack, name)]
    m.output(m.op("STABLEHLO_SCATTER", inputs, table))


@generates(30)
def reduce_window(m: Model, dice: Dice) -> None:
    shape = [dim + 3 for dim in dice.shape(1, 3, 9)]
    name = dice.pick("float32", "int32", "int64", "int8", "int16")
    window, strides = dice.integers(1, 3, [2, len(shape)]).tolist()
    dilations, spacing = dice.integers(1, 2, [2, len(shape)]).tolist()
    inputs = [data(m, dice, shape, name), data(m, dice, [1], name)]
    lists = [m.constant(values, "int64") for values in (window, strides, dilations)]
    table = options("ReduceWindow", reduceFunction=dice.integer(1, 6))
    m.output(m.op("REDUCE_WINDOW", inputs + lists, table))
    table = options(
        "StablehloReduceWindow",
        windowDimensions=window,
        windowStrides=strides,
        baseDilations=spacing,
        windowDilations=dilations,
        padding=dice.integers(-1, 2, [2 * len(shape)]).tolist(),
        bodySubgraphIndex=combiner(m, dice.pick(*FOLDS), name),
    )
    m.output(m.op("STABLEHLO_REDUCE_WINDOW", inputs, table))
