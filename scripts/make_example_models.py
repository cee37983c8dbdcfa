#!/usr/bin/env python3
"""Makes the example models in config/models. It needs TensorFlow and scikit-learn.

`iris` is trained on the measurements of 150 flowers that Edgar Anderson collected and R. A. Fisher
published in 1936, as scikit-learn ships them.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

MODELS = Path(__file__).resolve().parent.parent / "config" / "models"


def iris() -> Any:
    """Names the species from the length and width of sepal and petal, in centimetres."""
    data = load_iris()
    x, test_x, y, test_y = train_test_split(
        data.data.astype(np.float32), data.target, stratify=data.target, random_state=0
    )
    network = MLPClassifier((8,), solver="lbfgs", alpha=1, max_iter=2000, random_state=0).fit(x, y)
    right = np.sum(network.predict(test_x) == test_y)
    print(f"iris: right on {right} of {len(test_y)} flowers that it was not trained on")
    w1, w2, b1, b2 = (a.astype(np.float32) for a in network.coefs_ + network.intercepts_)

    def classify(measurements: Any) -> dict[str, Any]:
        scores = tf.nn.relu(measurements @ w1 + b1) @ w2 + b2
        return {
            "species": tf.gather(list(data.target_names), tf.argmax(scores, axis=1)),
            "probabilities": tf.nn.softmax(scores),
        }

    return tf.function(classify).get_concrete_function(tf.TensorSpec([None, 4], tf.float32))


def smooth() -> Any:
    """The exponential moving average of a series of any length: one WHILE trip for each value."""

    def average(series: Any) -> dict[str, Any]:
        def trip(step: Any, levels: Any) -> tuple[Any, Any]:
            level = 0.5 * levels[-1:] + 0.5 * series[step : step + 1]
            return step + 1, tf.concat([levels, level], axis=0)

        _, levels = tf.while_loop(
            lambda step, _: step < tf.shape(series)[0],
            trip,
            (1, series[:1]),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
        )
        return {"smoothed": levels}

    return tf.function(average).get_concrete_function(tf.TensorSpec([None], tf.float32))


def main() -> None:
    for make in (iris, smooth):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([make()], tf.Module())
        path = MODELS / make.__name__ / "1" / "model.tflite"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(converter.convert())


if __name__ == "__main__":
    main()
