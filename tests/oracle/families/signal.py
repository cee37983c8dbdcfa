"""Detection, spectra, seeded random numbers and text features."""

import numpy as np

from builder import Model, Type, options
from families._operands import data, index_type, setting
from family import Dice, generates


@generates(24)
def detection(m: Model, dice: Dice) -> None:
    anchors, classes, by_class = dice.pick(60, 300), dice.pick(1, 3, 20, 90), dice.chance()
    shape = [1, anchors, classes + dice.integer(0, 1)]
    priors = dice.rng.uniform([0, 0, 0.05, 0.05], [1, 1, 0.3, 0.3], [anchors, 4])
    kind = Type("float32")
    scores = dice.rng.uniform(0, 1, shape)
    if dice.chance():
        kind, scores, priors = Type("uint8", 1 / 256), scores * 255, priors * 255
    offsets = data(m, dice, [1, anchors, dice.pick(4, 6)], kind)
    # LiteRT leaves rows past the count unwritten unless it goes by class, so there they all fill.
    table = {
        "num_classes": classes,
        "max_detections": dice.pick(5, 40) if by_class else 5,
        "max_classes_per_detection": 1 if by_class else min(classes, dice.integer(1, 3)),
        "detections_per_class": dice.pick(2, 100),
        "use_regular_nms": by_class,
        "nms_score_threshold": dice.pick(0.0, 0.9) if by_class else 0.1,
        "nms_iou_threshold": dice.pick(0.2, 0.6),
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    inputs = [offsets, m.input(scores, kind), m.constant(priors, kind)]
    m.output(*m.ops("TFLite_Detection_PostProcess", inputs, table, ["float32"] * 4))


@generates(14)
def non_max_suppression(m: Model, dice: Dice) -> None:
    count = dice.pick(1, 9, 200)
    inputs = [m.input(dice.rng.uniform(0, 1, shape), "float32") for shape in ([count, 4], [count])]
    inputs.append(setting(m, dice, dice.pick(1, 6, 250)))
    inputs += [setting(m, dice, dice.rng.uniform(0.1, 0.8), "float32") for _ in range(2)]
    if dice.chance():
        m.output(*m.ops("NON_MAX_SUPPRESSION_V4", inputs, None, ["int32"] * 2))
    else:
        inputs.append(setting(m, dice, dice.pick(0, 0.3, 2), "float32"))
        m.output(*m.ops("NON_MAX_SUPPRESSION_V5", inputs, None, ["int32", "float32", "int32"]))


@generates(12)
def rfft2d(m: Model, dice: Dice) -> None:
    x = data(m, dice, [*dice.shape(0, 2, 3), dice.integer(1, 9), dice.integer(2, 70)], "float32")
    lengths = setting(m, dice, [2 ** dice.integer(0, 4), 2 ** dice.integer(1, 7)])
    spectrum = m.op("RFFT2D", [x, lengths], out="complex64")
    m.output(*(m.op(part, [spectrum], out="float32") for part in ("REAL", "IMAG")))


@generates(10)
def spectrogram_and_mfcc(m: Model, dice: Dice) -> None:
    audio = data(m, dice, [dice.integer(700, 2000), dice.integer(1, 2)], "float32")
    table = {
        "window_size": dice.pick(100, 256, 640),
        "stride": dice.pick(50, 160, 700),
        "magnitude_squared": dice.chance(),
    }
    spectrogram = m.op("AudioSpectrogram", [audio], table)
    table = {
        "lower_frequency_limit": dice.pick(0, 20, 300),
        "upper_frequency_limit": dice.pick(3000, 4000),
        "filterbank_channel_count": dice.pick(13, 40),
        "dct_coefficient_count": dice.pick(1, 13),
    }
    rate = setting(m, dice, dice.pick(4000, 8000, 16000, 44100))
    m.output(spectrogram, m.op("Mfcc", [spectrogram, rate], table))


@generates(10)
def seeded_random(m: Model, dice: Dice) -> None:
    seeds = options("Random", seed=dice.integer(-(2**40), 2**40), seed2=dice.integer(0, 9))
    shape = setting(m, dice, [*dice.shape(0, 2), 2 * dice.integer(1, 9)])
    for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        m.output(m.op(name, [shape], seeds, "float32"))
    inputs = [data(m, dice, dice.shape(2, 2, 9), "float32"), setting(m, dice, dice.integer(1, 9))]
    m.output(m.op("MULTINOMIAL", inputs, seeds, index_type(dice)))


@generates(10)
def random_bits(m: Model, dice: Dice) -> None:
    algorithm = dice.integer(0, 2)
    words = 2 if algorithm == 2 else dice.pick(2, 3)
    state = m.input(dice.rng.integers(0, 2**64, [words], np.uint64))
    outs = [m.tensor("uint64", [words]), m.tensor(dice.pick("uint32", "uint64"), dice.shape(0, 3))]
    table = options("StablehloRngBitGenerator", algorithm=algorithm)
    m.output(*m.ops("STABLEHLO_RNG_BIT_GENERATOR", [state], table, outs))


@generates(16)
def skip_gram(m: Model, dice: Dice) -> None:
    text = b"".join(dice.pick(b"a", b"bc", b" ", b" ", b"\t") for _ in range(dice.integer(10, 40)))
    table = options(
        "SkipGram",
        ngramSize=dice.integer(1, 3),
        maxSkipSize=dice.integer(0, 3),
        includeAllNgrams=dice.chance(),
    )
    m.output(m.op("SKIP_GRAM", [m.input([text + b" x y z"])], table))


@generates(10)
def lsh_projection(m: Model, dice: Dice) -> None:
    shape = dice.shape(1, 2, 20)
    inputs = [m.constant(dice.values(dice.shape(2, 2, 12)))]
    inputs.append(data(m, dice, shape, dice.pick("int32", "float32", "uint8", "string")))
    inputs += [data(m, dice, shape[:1], "float32")] if dice.chance() else []
    table = options("LSHProjection", type=dice.integer(1, 2))
    m.output(m.op("LSH_PROJECTION", inputs, table, "int32"))


@generates(6)
def quantizer_aids(m: Model, dice: Dice) -> None:
    size = 2 ** dice.integer(0, 8)
    shape = [*dice.shape(1, 2), size * dice.integer(1, 3)]
    x = data(m, dice, shape, "float32")
    table = {"hadamard_size": size, "random_binary_vector": [1] * size}
    m.output(m.op("aeq.hadamard_rotation", [x], table, m.tensor("float32", shape)))
    quantized = data(m, dice, shape, dice.quantized(dice.pick("int8", "uint8", "int16")))
    m.output(m.op("NumericVerify", [quantized, x], {"tolerance": 1.0}, "float32"))
