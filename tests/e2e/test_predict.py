"""TensorFlow Serving's gRPC calls."""

import grpc
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis import classification_pb2, get_model_metadata_pb2

import zoo
from harness import X, fails, predict_request


def tensor(dtype, shape, **values):
    dims = [{"size": size} for size in shape]
    return TensorProto(dtype=dtype.as_datatype_enum, tensor_shape={"dim": dims}, **values)


def extremes(name):
    limits = np.finfo(name) if "float" in name else np.iinfo(name)
    return np.array([[limits.min, 0], [1, limits.max]], name)


def test_answers_in_typed_fields_and_names_what_answered(daemon):
    reply = daemon.prediction.Predict(predict_request("scale", {"x": X}))
    assert list(reply.outputs["y"].float_val) == [2, 4, 6]
    assert list(reply.outputs["total"].float_val) == [12]
    spec = reply.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("scale", 1, "serving_default")


def test_answers_in_tensor_content_on_request(start, models):
    daemon = start("serve", models / "scale.tflite", "--enable_serialization_as_tensor_content")
    reply = daemon.prediction.Predict(predict_request("scale", {"x": X}))
    assert reply.outputs["y"].tensor_content == (2 * X).tobytes()


@pytest.mark.parametrize("name", zoo.NUMBER_TYPES)
def test_numbers_survive_in_both_encodings(daemon, name):
    value = extremes(name)
    typed = daemon.prediction.Predict(predict_request(f"echo_{name}", {"x": value})).outputs["y"]
    assert not typed.tensor_content
    assert_array_equal(daemon.predict(f"echo_{name}", {"x": typed})["y"], value, strict=True)


@pytest.mark.parametrize(
    ("model", "value"),
    [
        ("bool", np.array([True, False, True])),
        ("complex64", np.array([1 + 2j, -3j], np.complex64)),
        ("string", np.array([b"", b"\xff\0", b"abc"], object)),
        ("float32", np.array(7, np.float32)),
        ("float32", np.zeros((1, 2, 0), np.float32)),
        ("string", np.zeros((0,), object)),
    ],
)
def test_other_types_scalars_and_empty_tensors(daemon, model, value):
    assert_array_equal(daemon.predict(f"echo_{model}", {"x": value})["y"], value, strict=True)


@pytest.mark.parametrize(
    ("model", "proto", "expected"),
    [
        ("float32", tensor(tf.float32, [4], float_val=[1, 2]), [1, 2, 2, 2]),
        ("int8", tensor(tf.int8, [3], int_val=[-5]), [-5, -5, -5]),
        ("int8", tensor(tf.qint8, [1], int_val=[-5]), [-5]),
        ("int64", tensor(tf.int64, [2]), [0, 0]),
        ("string", tensor(tf.string, [3], string_val=[b"a", b"bc"]), [b"a", b"bc", b"bc"]),
        ("string", tensor(tf.string, [2], tensor_content=b"\x01\x02abc"), [b"a", b"bc"]),
    ],
)
def test_short_forms_mean_what_they_do_to_tensorflow(daemon, model, proto, expected):
    assert daemon.predict(f"echo_{model}", {"x": proto})["y"].tolist() == expected


@pytest.mark.parametrize(
    ("model", "proto", "text"),
    [
        ("float32", tensor(tf.float32, [2], double_val=[1, 2]), "field 6"),
        ("float32", tensor(tf.float32, [2], float_val=[1, 2, 3]), "takes 2 values"),
        ("int32", tensor(tf.int32, [1], int_val=[1, 2]), "too many values"),
        ("uint8", tensor(tf.uint8, [1], int_val=[300]), "value 0 is 300; uint8 takes 0 to 255"),
        ("float32", tensor(tf.float32, [2], tensor_content=b"1234567"), "7 bytes"),
        ("bool", tensor(tf.bool, [1], tensor_content=b"\x02"), "0 or 1"),
        ("float32", tensor(tf.float32, [-1]), "[-1]"),
        ("float32", tensor(tf.float32, [1] * 11), 'input "x"'),
        ("float32", tensor(tf.int32, [1]), "has type int32; expected float32"),
        ("float32", tensor(tf.resource, [1]), "dtype is 20"),
    ],
)
def test_bad_tensors_are_errors(daemon, model, proto, text):
    with fails("INVALID_ARGUMENT", text):
        daemon.predict(f"echo_{model}", {"x": proto})


@pytest.mark.parametrize(
    "proto",
    [
        tensor(tf.float32, [1 << 30], float_val=[1]),
        tensor(tf.string, [1 << 20], string_val=[b"x" * 100_000]),
    ],
)
def test_a_few_bytes_cannot_declare_a_huge_tensor(daemon, proto):
    with fails("RESOURCE_EXHAUSTED", "--max_request_bytes"):
        daemon.predict("echo_float32", {"x": proto})


@pytest.mark.parametrize(
    ("model", "inputs", "spec", "code", "text"),
    [
        ("", {"x": X}, {}, "INVALID_ARGUMENT", "names no model"),
        ("nothing", {"x": X}, {}, "NOT_FOUND", 'no model "nothing"'),
        ("scale", {"x": X}, {"version": {"value": 0}}, "NOT_FOUND", "version 0"),
        ("scale", {"x": X}, {"version_label": "new"}, "INVALID_ARGUMENT", 'label "new"'),
        ("scale", {"x": X}, {"signature_name": "other"}, "FAILED_PRECONDITION", '"negate"'),
        ("scale", {}, {}, "INVALID_ARGUMENT", 'input "x" is missing'),
        ("scale", {"x": X, "z": X}, {}, "INVALID_ARGUMENT", 'no input "z"; the inputs are "x"'),
        ("scale", {"x": X.T}, {}, "INVALID_ARGUMENT", 'v1: input "x" has shape [3,1]; expected'),
    ],
)
def test_errors_have_tensorflow_servings_codes(daemon, model, inputs, spec, code, text):
    with fails(code, text):
        daemon.predict(model, inputs, **spec)


def test_bytes_that_are_no_message(daemon):
    with fails("INVALID_ARGUMENT", "not valid protobuf"):
        daemon.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")(b"\x12\x7f")


def test_signature_by_name(daemon):
    assert_array_equal(daemon.predict("scale", {"x": X}, signature_name="negate")["y"], -X)


def test_output_filter_and_tensorflow_servings_spellings(daemon):
    request = predict_request("scale", {"serving_default_x": X})
    request.output_filter.append("PartitionedCall:1")
    assert list(daemon.prediction.Predict(request).outputs) == ["PartitionedCall:1"]
    request.output_filter.append("total")
    with fails("INVALID_ARGUMENT", "asked for twice"):
        daemon.prediction.Predict(request)
    request.output_filter[:] = ["PartitionedCall"]  # It could be either.
    with fails("INVALID_ARGUMENT", "no output"):
        daemon.prediction.Predict(request)


def test_metadata(daemon):
    request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "scale"})
    with fails("INVALID_ARGUMENT", "signature_def"):
        daemon.prediction.GetModelMetadata(request)
    request.metadata_field.append("signature_def")
    reply = daemon.prediction.GetModelMetadata(request)
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def) == {"serving_default", "negate"}
    x = signatures.signature_def["serving_default"].inputs["x"]
    assert (x.dtype, [dim.size for dim in x.tensor_shape.dim]) == (tf.float32, [-1, 3])


def test_status(daemon):
    (status,) = daemon.versions("scale").values()
    assert (status.version, status.state, status.status.error_code) == (1, status.AVAILABLE, 0)
    with fails("NOT_FOUND"):
        daemon.versions("nothing")


def test_classify_is_unimplemented(daemon):
    with fails("UNIMPLEMENTED"):
        daemon.prediction.Classify(classification_pb2.ClassificationRequest(), 30)


def test_compression_is_refused_unless_it_is_enabled(start, daemon, models):
    request = predict_request("scale", {"x": np.ones((1000, 3), np.float32)})
    with fails("UNIMPLEMENTED", "ompression"):
        daemon.prediction.Predict(request, compression=grpc.Compression.Gzip)
    willing = start("serve", models / "scale.tflite", "--enable_grpc_compression")
    reply = willing.prediction.Predict(request, compression=grpc.Compression.Gzip)
    assert list(reply.outputs["total"].float_val) == [6] * 1000
