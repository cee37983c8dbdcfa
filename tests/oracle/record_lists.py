#!/usr/bin/env python3
"""Writes models that keep their TensorLists, in both spellings, and TensorFlow's answers."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import cases

FEATURES = 5
SHAPES = [(2, 7, FEATURES), (5, 1, FEATURES), (3, 40, FEATURES)]


def recurrent(layer: Any) -> Callable[[Any], Any]:
    model = keras.Sequential([keras.Input((None, FEATURES)), layer])
    return lambda x: model(x)


def grows(x: Any) -> Any:
    array = tf.TensorArray(tf.float32, 1, dynamic_size=True, clear_after_read=False).write(
        0, x[:, 0]
    )
    for step in tf.range(tf.shape(x)[1]):
        array = array.write(step + 1, array.read(step) / 2 + x[:, step])
    return array.stack()


def ragged(x: Any) -> Any:
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    for step in tf.range(tf.shape(x)[1]):
        array = array.write(array.size(), x[0, : step + 1])
    return array.concat()


def scattered(x: Any) -> Any:
    array = tf.TensorArray(tf.float32, 0, dynamic_size=True).unstack(x)
    return array.scatter(tf.range(tf.shape(x)[0]) + 1, 2 * x).gather([2, 0, 1])


def convert(function: Any, flex: bool) -> bytes:
    frozen = convert_variables_to_constants_v2(function, lower_control_flow=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    converter._experimental_lower_tensor_list_ops = False
    if flex:
        ops = tf.lite.OpsSet
        converter.target_spec.supported_ops = [ops.TFLITE_BUILTINS, ops.SELECT_TF_OPS]
    else:
        converter.legalize_custom_tensor_list_ops = converter.allow_custom_ops = True
    return bytes(converter.convert())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    rng, layers = np.random.default_rng(0), keras.layers
    models = {
        "lstm": recurrent(layers.LSTM(6, return_sequences=True)),
        "gru": recurrent(layers.GRU(6)),
        "bidirectional": recurrent(layers.Bidirectional(layers.LSTM(4, return_sequences=True))),
        "grows": grows,
        "ragged": ragged,
        "scattered": scattered,
    }
    spec = tf.TensorSpec([None, None, FEATURES], name="x")
    for name, model in models.items():
        function = tf.function(model).get_concrete_function(spec)
        calls = []
        for shape in SHAPES:
            x = rng.standard_normal(shape, np.float32)
            y = function(x).numpy()
            calls.append(
                cases.Call(None, {"x": x}, {"Identity": y}, {"Identity": cases.least_tolerance(y)})
            )
        for spelling in ("flex", "custom"):
            path = folder / f"{name}_{spelling}.tflite"
            path.write_bytes(convert(function, spelling == "flex"))
            if not any("TensorList" in op for op in cases.save(path, calls).ops):
                raise SystemExit(f"the converter left no list in {path.name}")


if __name__ == "__main__":
    main()
