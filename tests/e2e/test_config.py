"""The config file, HandleReloadConfigRequest, and TensorFlow Serving's way of being started."""

from pathlib import Path

import pytest
from google.protobuf import text_format
from tensorflow_serving.apis import model_management_pb2

import zoo
from harness import eventually, fails, free_port, run


@pytest.fixture
def base(tmp_path):
    """A base path whose versions 1 to 3 multiply by their number."""
    for version in (1, 2, 3):
        zoo.publish_version(tmp_path / "models/m", version, zoo.scale(version))
    return tmp_path / "models/m"


def config(path, settings="", name="m"):
    model = f'name: "{name}" base_path: "{path}" model_platform: "tensorflow"\n{settings}'
    return f"model_config_list {{\nconfig {{\n{model}\n}}\n}}"


def write(path, text):
    return f"--model_config_file={zoo.publish(path / 'models.config', text.encode())}"


def reload(daemon, text):
    request = model_management_pb2.ReloadConfigRequest()
    text_format.Parse(text, request.config)
    return daemon.models.HandleReloadConfigRequest(request, 30)


@pytest.mark.parametrize(
    ("policy", "loaded"),
    [
        ("latest {}", {3}),
        ("latest { num_versions: 2 }", {2, 3}),
        ("all {}", {1, 2, 3}),
        ("specific { versions: [1, 2] }", {1, 2}),
    ],
)
def test_version_policies(start, tmp_path, base, policy, loaded):
    daemon = start(write(tmp_path, config(base, f"model_version_policy {{ {policy} }}")))
    assert (daemon.loaded("m"), daemon.factor()) == (loaded, max(loaded))


def test_labels_move_and_a_broken_file_changes_nothing(start, tmp_path, base):
    def label(version):
        return write(tmp_path, config(base, f'version_labels {{ key: "stable" value: {version} }}'))

    daemon = start(label(1), "--model_config_file_poll_wait_seconds=0.01")
    assert (daemon.factor(version_label="stable"), daemon.factor()) == (1, 3)
    label(2)
    eventually(lambda: daemon.factor(version_label="stable") == 2)
    assert daemon.loaded("m") == {2, 3}
    zoo.publish_version(base, 4, b"broken")
    label(4)
    eventually(lambda: "v4 did not load" in daemon.log())
    write(tmp_path, "model_config_list {")
    eventually(lambda: "the old config stays" in daemon.log())
    answer = daemon.http("/v1/models/m/labels/stable:predict", {"inputs": [[1, 0, 0]]})[1]
    assert answer["outputs"]["total"] == [2]


def test_limits_of_one_model(start, tmp_path, models):
    limits = "instances: 1 max_queue_length: 1 request_timeout_ms: 50"
    daemon = start(write(tmp_path, config(models / "count.tflite", limits, "count")))
    with fails("DEADLINE_EXCEEDED"):
        daemon.count(-1).result()
    calls = [daemon.count(-1, 30)]
    eventually(lambda: daemon.busy() == 1)
    calls.append(daemon.count(-1, 30))
    with fails("UNAVAILABLE", "queue is full (1 requests)"):
        eventually(lambda: daemon.metric("tflserve_queue_depth") == 1)
        daemon.count(1).result()
    for call in calls:
        call.cancel()


@pytest.mark.parametrize(
    ("settings", "text"),
    [("instance: 2", "line 4, column"), ("instances: 0", "line 4: instances is 0")],
)
def test_an_error_names_its_line(tmp_path, base, settings, text):
    flag = write(tmp_path, config(base, settings))
    result = run(flag, f"--port={free_port()}", "--rest_api_port=0")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert text in result.stderr


def test_the_commented_config_works(start, tmp_path, base):
    for name in ("denoiser", "ranker"):
        (tmp_path / name).symlink_to(base)
    daemon = start(
        write(tmp_path, (Path(__file__).parents[2] / "config/example.config").read_text())
    )
    assert (daemon.loaded("denoiser"), daemon.loaded("ranker")) == ({3}, {1, 2, 3})


def test_reload_is_off_by_default(daemon, base):
    with fails("PERMISSION_DENIED", "--enable_reload_config_rpc"):
        reload(daemon, config(base))


def test_reload_replaces_the_models_but_stays_within_the_roots(start, tmp_path, base):
    outside = zoo.publish_version(tmp_path / "models-private", 1, zoo.scale()).parents[1]
    daemon = start("serve", base.parent, "--enable_reload_config_rpc")
    (base.parent / ".link").symlink_to(outside)
    for path in (outside, base / "../../models-private", base.parent / ".link"):
        with fails("PERMISSION_DENIED", "outside the model roots"):
            reload(daemon, config(path))
    for path in ("m", base / "missing"):
        with fails("INVALID_ARGUMENT", "base_path"):
            reload(daemon, config(path))
    with fails("FAILED_PRECONDITION", "version 9"):
        reload(daemon, config(base, 'version_labels { key: "new" value: 9 }'))
    assert daemon.factor() == 3

    first = "model_version_policy { specific { versions: 1 } }"
    assert reload(daemon, config(base, first, "renamed")).status.error_code == 0
    assert daemon.factor("renamed") == 1
    with fails("NOT_FOUND"):
        daemon.factor()
    broken = zoo.publish_version(base.parent / "broken", 1, b"broken").parents[1]
    with fails("UNKNOWN", 'model "m" v1'):
        reload(daemon, config(broken))


def test_tensorflow_servings_flags(start, tmp_path, base):
    monitoring = tmp_path / "monitoring.config"
    monitoring.write_text('prometheus_config { enable: true, path: "/stats" }')
    daemon = start(
        "--port=8500",  # The image's entry point gives the ports, and then the user does.
        "--model_name=first",
        "--model_name=second",
        f"--model_base_path={base}",
        f"--monitoring_config_file={monitoring}",
        "--grpc_channel_arguments=grpc.max_connection_age_ms=60000",
        "--enable_batching=true",
        "--prefer_tflite_model",
        "--tensorflow_intra_op_parallelism=4",
    )
    assert daemon.factor("second") == 3
    assert daemon.log().count("is ignored") == 3
    assert b"tflserve_ready 1" in daemon.http("/stats")[1]


def test_the_images_environment(start, base):
    assert start(env={"MODEL_BASE_PATH": str(base.parent), "MODEL_NAME": "m"}).factor() == 3
