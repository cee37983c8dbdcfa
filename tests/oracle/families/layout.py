"""Operators that reshape, reorder, cut, join and pad."""

import numpy as np

from builder import Model, Type, options
from families._operands import any_type, data, index_type, setting
from family import Dice, generates


@generates(10)
def reshape(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 5)
    target = dice.rng.permutation([*shape, 1])
    target[0] = dice.pick(target[0], -1)
    x = data(m, dice, shape, any_type(dice, "string", "bool"))
    x = m.op("RESHAPE", [x, setting(m, dice, target)])
    x = m.op("EXPAND_DIMS", [x, m.constant(dice.integer(-2, 2), "int32")])
    m.output(x, m.op("SQUEEZE", [x], options("Squeeze")), m.op("RANK", [x], out="int32"))
    m.output(m.op("SHAPE", [x], options("Shape", outType=4), "int64"))


@generates(8)
def bitcast(m: Model, dice: Dice) -> None:
    source, target = (dice.pick("uint8", "int16", "int32", "uint32", "int64") for _ in range(2))
    ratio = np.dtype(target).itemsize // np.dtype(source).itemsize
    x = data(m, dice, dice.shape(0, 3) + [ratio] * (ratio > 1), source)
    m.output(m.op("BITCAST", [x], out=target))


@generates(10)
def fill_and_range(m: Model, dice: Dice) -> None:
    value = data(m, dice, [], any_type(dice, "string", "bool", "float16"))
    dims = setting(m, dice, dice.shape(1, 4), index_type(dice))
    m.output(m.op("FILL", [dims, value], out=value.type))
    name, start = dice.pick("float32", "int32", "int64"), dice.rng.uniform(-9, 9)
    step = dice.rng.uniform(1, 4) * dice.pick(-1, 1)
    bounds = [start, start + step * dice.rng.uniform(0, 30), step]
    counted = m.op("RANGE", [setting(m, dice, bound, name) for bound in bounds])
    m.output(counted, m.op("ZEROS_LIKE", [data(m, dice, dice.shape(0, 3), name)]))


@generates(40)
def transpose(m: Model, dice: Dice) -> None:
    sizes = [dice.pick(1, 2, 3, 4, 7, 16, 33, 70) for _ in range(dice.integer(2, 3))]
    shape = dice.pick(sizes, sizes, dice.shape(1, 6))
    x = data(m, dice, shape, any_type(dice, "bool"))
    m.output(m.op("TRANSPOSE", [x, setting(m, dice, dice.rng.permutation(len(shape)))]))


@generates(15)
def tile(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 5, 3)
    times = dice.integers(1, 3, [len(shape)])
    times[-1] = dice.pick(times[-1], 20)
    x = data(m, dice, shape, any_type(dice, "string", "bool"))
    m.output(m.op("TILE", [x, setting(m, dice, times, index_type(dice))]))


@generates(12)
def broadcast(m: Model, dice: Dice) -> None:
    target = [*dice.shape(0, 5), dice.pick(1, 3, 40)]
    shape = [dice.pick(dim, 1) for dim in target[dice.integer(0, len(target) - 1) :]]
    both = m.op("BROADCAST_ARGS", [setting(m, dice, shape), setting(m, dice, target)])
    m.output(both, m.op("BROADCAST_TO", [data(m, dice, shape, any_type(dice, "bool")), both]))


@generates(12)
def reverse(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 5)
    first = dice.integer(0, len(shape) - 1)
    axes = m.constant(range(first, dice.integer(first + 1, len(shape))), "int32")
    m.output(m.op("REVERSE_V2", [data(m, dice, shape, any_type(dice, "bool")), axes]))


@generates(12)
def reverse_sequence(m: Model, dice: Dice) -> None:
    shape = dice.shape(2, 4)
    sequence, batch = dice.rng.permutation(len(shape))[:2]
    x = data(m, dice, shape, dice.pick("float32", "uint8", "int16", "int64"))
    lengths = setting(m, dice, dice.integers(0, shape[sequence], [shape[batch]]), index_type(dice))
    table = options("ReverseSequence", seqDim=sequence, batchDim=batch)
    m.output(m.op("REVERSE_SEQUENCE", [x, lengths], table))


@generates(20)
def plain_slice(m: Model, dice: Dice) -> None:
    shape, name = dice.shape(1, 5, 7), index_type(dice)
    begin = [dice.integer(0, dim - 1) for dim in shape]
    size = [dice.integer(1, dim - start) for dim, start in zip(shape, begin, strict=True)]
    size[0] = dice.pick(size[0], size[0], -1, 0)
    x = data(m, dice, shape, any_type(dice, "string", "bool"))
    m.output(m.op("SLICE", [x, setting(m, dice, begin, name), setting(m, dice, size, name)]))


@generates(70)
def strided_slice(m: Model, dice: Dice) -> None:
    """Draws the entries of a Python subscript."""
    shape = dice.shape(1, 4, 7)
    kinds = [
        dice.pick("range", "range", "all", "index") for _ in range(dice.integer(1, len(shape)))
    ]
    dims = shape[: len(kinds)]
    if len(kinds) < len(shape) and dice.chance():  # LiteRT misreads an ellipsis for no axes.
        kinds, dims = ["ellipsis", *kinds], [1, *shape[-len(kinds) :]]
    if dice.chance(0.3):
        position = dice.integer(0, len(kinds))
        kinds.insert(position, "new")
        dims.insert(position, 1)
    entries = []
    for kind, dim in zip(kinds, dims, strict=True):
        step = 1 if kind == "index" else dice.pick(1, 1, 2, 3, -1, -2)
        low, high = dice.integer(-dim - 1, 0) % (dim + 2) - 1, dice.integer(dim // 2, dim + 1)
        begin, end = (min(low, high - 1), high)[:: 1 if step > 0 else -1]
        entries.append((dice.integer(-dim, dim - 1) if kind == "index" else begin, end, step))

    def mask(*marked: str, sometimes: str = "") -> int:
        chosen = [kind in marked or (kind == sometimes and dice.chance(0.3)) for kind in kinds]
        return sum(bit << k for k, bit in enumerate(chosen))

    table = options(
        "StridedSlice",
        beginMask=mask("all", sometimes="range"),
        endMask=mask("all", sometimes="range"),
        ellipsisMask=mask("ellipsis"),
        newAxisMask=mask("new"),
        shrinkAxisMask=mask("index"),
    )
    x = data(m, dice, shape, any_type(dice, "string", "bool"))
    lists = [setting(m, dice, column) for column in np.transpose(entries)]
    m.output(m.op("STRIDED_SLICE", [x, *lists], table))


@generates(8)
def strided_slice_by_length(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 4, 7)
    begin = [dice.integer(0, dim - 1) for dim in shape]
    length = [dice.integer(1, dim - start) for dim, start in zip(shape, begin, strict=True)]
    steps = m.constant(dice.integers(1, 2, [len(shape)]))
    inputs = [data(m, dice, shape, any_type(dice)), m.input(begin, "int32")]
    inputs += [m.constant(length, "int32"), steps]
    m.output(m.op("STRIDED_SLICE", inputs, options("StridedSlice", offset=True)))


@generates(15)
def dynamic_update_slice(m: Model, dice: Dice) -> None:
    shape, kind = dice.shape(1, 4, 6), any_type(dice, "bool", "float16")
    whole = data(m, dice, shape, kind)
    for _ in range(2):
        update = data(m, dice, [dice.integer(1, dim) for dim in shape], kind)
        start = setting(m, dice, dice.integers(-1, 5, [len(shape)]), index_type(dice))
        whole = m.op("DYNAMIC_UPDATE_SLICE", [whole, update, start])
    m.output(whole)


@generates(25)
def concatenation(m: Model, dice: Dice) -> None:
    shape, kind = dice.shape(1, 5), dice.pick(any_type(dice, "bool"), dice.quantized("uint8"))
    axis = dice.integer(-len(shape), len(shape) - 1)
    parts = []
    for _ in range(dice.integer(1, 5)):
        shape[axis] = dice.pick(0, 1, 2, 5, 19)
        rescaled = kind.name == "uint8" and dice.chance()
        parts.append(data(m, dice, shape, dice.quantized("uint8") if rescaled else kind))
    parts.append(dice.pick(*parts))
    m.output(m.op("CONCATENATION", parts, options("Concatenation", axis=axis), kind))


@generates(12)
def pack_and_unpack(m: Model, dice: Dice) -> None:
    shape, count = dice.shape(0, 3), dice.pick(1, 2, 3, 5, 150)
    kind = dice.pick(Type("float32"), Type("int32"), dice.quantized("int8"))
    parts = [data(m, dice, shape, kind) for _ in range(min(count, 4))]
    table = options("Pack", valuesCount=count, axis=dice.integer(-len(shape) - 1, len(shape)))
    packed = m.op("PACK", [dice.pick(*parts) for _ in range(count)], table)
    axis = table.axis % (len(shape) + 1)
    shape.insert(axis, count)
    axis = dice.pick(axis, 0)
    table = options("Unpack", num=shape[axis], axis=axis)
    m.output(packed, *m.ops("UNPACK", [packed], table, [kind] * shape[axis])[-3:])


@generates(15)
def split(m: Model, dice: Dice) -> None:
    shape, kind, count = dice.shape(1, 4), any_type(dice), dice.integer(1, 4)
    axis = dice.integer(-len(shape), len(shape) - 1)
    shape[axis] *= count
    x, along = data(m, dice, shape, kind), setting(m, dice, axis)
    m.output(*m.ops("SPLIT", [along, x], options("Split", numSplits=count), [kind] * count))
    sizes = dice.rng.multinomial(shape[axis], [1 / count] * count)
    sizes[0] = dice.pick(sizes[0], -1)
    inputs = [x, setting(m, dice, sizes, index_type(dice)), along]
    m.output(*m.ops("SPLIT_V", inputs, options("SplitV", numSplits=count), [kind] * count))


@generates(20)
def pad(m: Model, dice: Dice) -> None:
    shape, kind = dice.shape(1, 5), any_type(dice, "bool")
    amounts = [[dice.pick(0, 0, 1, 2, 6) for _ in range(2)] for _ in shape]
    inputs = [data(m, dice, shape, kind), setting(m, dice, amounts, index_type(dice))]
    m.output(m.op("PAD", inputs), m.op("PADV2", [*inputs, data(m, dice, [], kind)]))


@generates(15)
def mirror_pad(m: Model, dice: Dice) -> None:
    shape, symmetric = dice.shape(1, 4), dice.integer(0, 1)
    amounts = [dice.integers(0, dim - 1 + symmetric, [2]) for dim in shape]
    inputs = [data(m, dice, shape, any_type(dice)), setting(m, dice, amounts, index_type(dice))]
    m.output(m.op("MIRROR_PAD", inputs, options("MirrorPad", mode=symmetric)))


@generates(25)
def dilate_and_stablehlo_pad(m: Model, dice: Dice) -> None:
    shape, kind = dice.shape(1, 4), any_type(dice)
    x, value = data(m, dice, shape, kind), data(m, dice, [], kind)
    m.output(m.op("DILATE", [x, setting(m, dice, dice.integers(1, 3, [len(shape)])), value]))
    low, high = dice.integers(-2, 4, [2, len(shape)]).tolist()
    interior = [dice.pick(0, 0, 1, 2) for _ in shape]
    table = options(
        "StablehloPad", edgePaddingLow=low, edgePaddingHigh=high, interiorPadding=interior
    )
    m.output(m.op("STABLEHLO_PAD", [x, value], table))


@generates(10)
def space_and_depth(m: Model, dice: Dice) -> None:
    block, kind = dice.integer(1, 4), dice.pick("float32", "int8", "uint8", "int64")
    batch, height, width, depth = dice.shape(4, 4)
    space = data(m, dice, [batch, height * block, width * block * 3, depth], kind)
    deep = data(m, dice, [batch, height, width * 3, depth * block * block], kind)
    m.output(m.op("SPACE_TO_DEPTH", [space], options("SpaceToDepth", blockSize=block)))
    m.output(m.op("DEPTH_TO_SPACE", [deep], options("DepthToSpace", blockSize=block)))


@generates(15)
def space_and_batch(m: Model, dice: Dice) -> None:
    shape = dice.shape(3, 4, 7)
    block = dice.integers(1, 4, [len(shape) - 2])
    before = dice.integers(0, 5, block.shape)
    margins = np.stack([before, -(before + shape[1:-1]) % block], axis=1)
    x, blocks = data(m, dice, shape, any_type(dice)), setting(m, dice, block)
    batches = m.op("SPACE_TO_BATCH_ND", [x, blocks, setting(m, dice, margins)])
    crops = setting(m, dice, dice.rng.integers(margins, endpoint=True))
    m.output(batches, m.op("BATCH_TO_SPACE_ND", [batches, blocks, crops]))


@generates(25)
def resize_nearest(m: Model, dice: Dice) -> None:
    x = data(m, dice, dice.shape(4, 4, 9), dice.pick("float32", "int8", "uint8", "int16"))
    table = options(
        "ResizeNearestNeighbor", alignCorners=dice.chance(), halfPixelCenters=dice.chance()
    )
    size = setting(m, dice, dice.integers(1, 20, [2]))
    m.output(m.op("RESIZE_NEAREST_NEIGHBOR", [x, size], table))
