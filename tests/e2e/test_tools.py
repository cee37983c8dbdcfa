"""`tflserve optimize`, `inspect` and `bench`. Exported files run on LiteRT and TFLite Micro."""

import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from builder import Model, declare_shape, options
from harness import run

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def network():
    """Two convolutions, with a scale and a RELU that fold into the first, and a residual add."""
    m = Model()
    x = m.input(normal(1, 6, 6, 4))

    def convolve(image):
        weights = [m.constant(normal(4, 3, 3, 4)), m.constant(normal(4))]
        return m.op("CONV_2D", [image, *weights], options("Conv2D", strideW=1, strideH=1))

    y = m.op("RELU", [m.op("MUL", [convolve(x), m.constant(normal(4))], options("Mul"))])
    y = m.op("TANH", [m.op("ADD", [convolve(y), x], options("Add"))])
    m.output(y)
    for operator in m.raw.operators:
        declare_shape(m.raw.tensors[operator.outputs[0]], (1, 6, 6, 4))
    return m


def fibonacci():
    """Three trips of (a, b) -> (a + b, a), where the second `a` goes through a needless cast."""
    m = Model()
    condition, body = m.subgraph(), m.subgraph()
    kinds = [("int32", ()), ("float32", (2,)), ("float32", (2,))]
    counter, _, _ = (condition.parameter(*kind) for kind in kinds)
    condition.output(condition.op("LESS", [counter, condition.constant(3, "int32")], out="bool"))
    i, a, b = (body.parameter(*kind) for kind in kinds)
    step = body.op("ADD", [i, body.constant(1, "int32")], options("Add"))
    body.output(step, body.op("ADD", [a, b], options("Add")), body.op("CAST", [a]))
    state = [m.constant(0, "int32"), m.input([1, 2], "float32"), m.input([3, 4], "float32")]
    table = options("While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    m.output(*m.ops("WHILE", state, table, ["int32", "float32", "float32"])[1:])
    return m


def switch_and_merge():
    m = Model()
    x = m.input([2, -3], "float32")
    if_false, if_true = m.ops("Switch", [x, m.input(True)], None, ["float32", "float32"])
    m.output(m.op("Merge", [m.op("NEG", [if_false]), m.op("SQUARE", [if_true])]))
    return m


def on_litert(path, inputs):
    interpreter = Interpreter(model_path=str(path))
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return {d["name"]: interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()}


def output_of(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def save(tmp_path):
    def write(model):
        (tmp_path / "in.tflite").write_bytes(model.serialize())
        return tmp_path / "in.tflite"

    return write


def test_optimize_keeps_answers_names_and_appended_files(save, tmp_path):
    model = network()
    source, target = save(model), tmp_path / "out.tflite"
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")

    assert ["RELU", "1", "0"] in map(str.split, output_of("optimize", source, target).splitlines())
    want, got = (on_litert(path, model.calls[0]) for path in (source, target))
    assert list(got) == list(want)
    np.testing.assert_allclose(list(got.values()), list(want.values()), atol=1e-4)
    assert zipfile.ZipFile(target).read("labels.txt") == b"cat\ndog\n"
    assert target.stat().st_size <= source.stat().st_size


@pytest.mark.parametrize(
    ("make", "expected"), [(fibonacci, [[9, 14], [5, 8]]), (switch_and_merge, [[4, 9]])]
)
def test_optimize_writes_control_flow_that_litert_gets_right(make, expected, save, tmp_path):
    model = make()
    output_of("optimize", save(model), tmp_path / "out.tflite")
    answers = on_litert(tmp_path / "out.tflite", model.calls[0])
    assert [answer.tolist() for answer in answers.values()] == expected


def test_optimize_leaves_the_target_alone_when_it_fails(tmp_path):
    (tmp_path / "in.tflite").write_text("not a model")
    (tmp_path / "out.tflite").write_text("precious")
    assert run("optimize", tmp_path / "in.tflite", tmp_path / "out.tflite").returncode == 1
    assert (tmp_path / "out.tflite").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 2


def test_tflite_micro_follows_the_offline_plan(save, tmp_path):
    micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    model = network()
    source, target = save(model), tmp_path / "out.tflite"
    output_of("optimize", "--offline_plan", source, target)
    (want,) = on_litert(source, model.calls[0]).values()

    def answer(file):
        interpreter = micro.Interpreter.from_bytes(file, arena_size=1 << 16)
        interpreter.set_input(model.calls[0][0], 0)
        interpreter.invoke()
        return interpreter.get_output(0).copy()

    file = target.read_bytes()
    np.testing.assert_allclose(answer(file), want, atol=1e-4)

    # With every tensor at offset 0 the answer is wrong, so the plan is not just being ignored.
    parsed = schema.ModelT.InitFromPackedBuf(file, 0)
    plan = parsed.buffers[parsed.metadata[0].buffer].data.view(np.int32)
    heaped = np.concatenate([plan[:3], np.minimum(plan[3:], 0)])
    assert not np.allclose(answer(file.replace(plan.tobytes(), heaped.tobytes())), want, atol=1e-2)


def test_inspect_gives_json_and_a_picture(save, tmp_path):
    found = json.loads(output_of("inspect", save(network()), "--json", "--svg", tmp_path / "a.svg"))
    assert found["signatures"][0]["inputs"] == [
        {"name": "t0", "type": "float32", "shape": [1, 6, 6, 4]}
    ]
    assert {"name": "RELU", "before": 1, "after": 0} in found["operators"]
    arena = found["arena"]
    assert max(block["offset"] + block["size"] for block in arena["blocks"]) <= arena["bytes"]
    tips = ElementTree.parse(tmp_path / "a.svg").findall(".//{*}rect/{*}title")
    assert sum("at offset" in (tip.text or "") for tip in tips) == len(arena["blocks"])


def test_bench_takes_json_and_npy_inputs(save, tmp_path):
    path = save(switch_and_merge())
    np.save(tmp_path / "flag.npy", np.array(False))
    assert "SQUARE" in output_of("bench", path, "--seconds=0", "--input", "t1=true")
    assert "NEG" in output_of("bench", path, "--seconds=0", "--input", f"t1={tmp_path}/flag.npy")
    np.save(tmp_path / "wide.npy", np.zeros(2))
    assert "float64" in run("bench", path, "--input", f"t0={tmp_path}/wide.npy").stderr
    assert "expected [2]" in run("bench", path, "--shape", "t0=3").stderr


def test_bench_takes_any_instruction_set_that_it_lists(save):
    path = save(switch_and_merge())
    refusal = run("bench", path, "--simd=abacus")
    assert refusal.returncode != 0
    for name in refusal.stderr.split("expected one of ")[1].strip().split(", "):
        assert "A call" in output_of("bench", path, "--seconds=0", f"--simd={name.lower()}")
