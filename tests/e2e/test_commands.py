"""`tflserve predict` and `health`, and other people's command-line tools."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from harness import HOST, X, free_port, run

ANSWER = {"outputs": {"y": [[2, 4, 6]], "total": [12]}}


@pytest.fixture(params=["file", "server"])
def predict(request, daemon, models):
    def call(model, *arguments, stdin=""):
        on_server = [model, f"--server={daemon.address}"]
        target = [models / f"{model}.tflite"] if request.param == "file" else on_server
        result = run("predict", *target, *arguments, stdin=stdin)
        return json.loads(result.stdout) if result.returncode == 0 else result.stderr

    return call


def tool(name, *arguments, cwd=None):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    result = subprocess.run([name, *arguments], capture_output=True, text=True, timeout=60, cwd=cwd)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_predict_takes_json_and_npy(predict, tmp_path):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "x.json").write_text("[[1, 2, 3]]")
    for value in ("[[1, 2, 3]]", "x=[[1,2,3]]", f"x={tmp_path}/x.npy", f"{tmp_path}/x.json"):
        assert predict("scale", "--input", value) == ANSWER
    assert predict("scale", "--input=-", stdin='{"inputs": {"x": [[1, 2, 3]]}}') == ANSWER
    negated = predict("scale", "--input", '{"instances": [[1, 2, 3]]}', "--signature=negate")
    assert negated == {"predictions": [[-1, -2, -3]]}
    answer = predict("lookup", "--input", "index=[1]", "--input", 'word=[["a=b", ""]]')
    assert answer == {"outputs": {"value": [20], "same": [["a=b", ""]]}}


def test_predict_says_what_is_wrong(predict, tmp_path):
    np.save(tmp_path / "wide.npy", X.astype(np.float64))
    assert "has type float64; expected float32" in predict("scale", f"--input={tmp_path}/wide.npy")
    assert "No such file" in predict("scale", "--input=missing.npy")
    assert 'the inputs are "x"' in predict("scale", "--input=z=1")
    assert 'input "x" is missing' in predict("scale")


def test_health(daemon):
    server = f"--server={daemon.address}"
    assert run("health", server).stdout == "ready\n"
    assert run("health", server, "--live").stdout == "live\n"
    assert run("health", server, "--model=scale").returncode == 0
    assert run("health", server, "--model=nothing").returncode == 1
    assert run("health", f"--server={HOST}:{free_port()}").returncode == 1


def test_help_and_version():
    assert run("--version").stdout.startswith("tflserve ")
    assert all(name in run("--help").stdout for name in ("serve", "predict", "health"))
    assert "--max_request_bytes" in run("serve", "--help").stdout


def test_grpcurl_needs_no_proto_files(daemon):
    services = tool("grpcurl", "-plaintext", daemon.address, "list").split()
    assert {"grpc.health.v1.Health", "inference.GRPCInferenceService"} < set(services)
    x = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 1}, {"size": 3}]}, "float_val": [1]}
    request = json.dumps({"model_spec": {"name": "scale"}, "inputs": {"x": x}})
    method = "tensorflow.serving.PredictionService/Predict"
    reply = json.loads(tool("grpcurl", "-plaintext", "-d", request, daemon.address, method))
    assert [6] in reply["outputs"]["total"].values()  # Releases differ in how they spell the key.


@pytest.mark.parametrize("mode", ["http", "grpc", "grpc --streaming --async"])
def test_perf_analyzer(daemon, tmp_path, mode):
    address = daemon.http_address if mode == "http" else daemon.address
    arguments = f"-m scale -b 4 -u {address} --request-count 200 -i {mode}".split()
    assert "Throughput" in tool("perf_analyzer", *arguments, cwd=tmp_path)
