"""Models on disk, and changes to them while the daemon runs."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

import zoo
from harness import X, eventually, fails, free_port, predict_request, run

QUICK = "--file_system_poll_wait_seconds=0.01"
BROKEN = {
    "truncated": zoo.scale()[:200],
    "html": b"<!DOCTYPE html><html></html>",
    "empty": b"",
    "unsupported": zoo.unsupported(),
}


def has_error(daemon, version):
    status = daemon.versions("m").get(version)
    return status and status.status.error_code != 0


@pytest.fixture
def base(tmp_path):
    """A base path "m" whose version N multiplies by N. It has version 1."""
    zoo.publish_version(tmp_path / "m", 1, zoo.scale(1))
    return tmp_path / "m"


def test_every_layout_is_found(start, tmp_path):
    zoo.publish(tmp_path / "file/a.tflite", zoo.scale(1))
    zoo.publish(tmp_path / "folder/b.tflite", zoo.scale(2))
    zoo.publish(tmp_path / "folder/notes.txt", b"ignored")
    zoo.publish(tmp_path / "c/00000003/any_name.tflite", zoo.scale(3))
    zoo.publish_version(tmp_path / "repository/d", 4, zoo.scale(4))
    zoo.publish(tmp_path / "repository/d/config.pbtxt", b"ignored")
    (tmp_path / "repository/e").symlink_to(tmp_path / "c")
    paths = ["file/a.tflite", "folder", "c/", "repository"]
    daemon = start("serve", *(f"{tmp_path}/{path}" for path in paths))
    assert [daemon.factor(name) for name in "abcde"] == [1, 2, 3, 4, 3]
    assert daemon.loaded("c") == {3}


def test_a_model_that_does_not_load_stops_the_start_unless_told_to_keep_going(start, base):
    zoo.publish_version(base.parent / "bad", 1, BROKEN["unsupported"])
    result = run("serve", base.parent, f"--port={free_port()}", "--rest_api_port=0")
    assert result.returncode == 1
    assert "NoSuchOperator" in result.stderr.splitlines()[-1]
    daemon = start("serve", base.parent, "--keep_going")
    assert daemon.factor() == 1
    with fails("NOT_FOUND", "NoSuchOperator"):
        daemon.factor("bad")
    with fails("UNAVAILABLE", "NoSuchOperator"):
        daemon.infer("bad", {"x": X}, model_version="1")


def test_new_versions_replace_old_ones_and_can_be_rolled_back(start, base):
    daemon = start("serve", base, QUICK)
    zoo.publish_version(base, 2, zoo.scale(2))
    eventually(lambda: daemon.loaded("m") == {2})
    assert daemon.factor() == 2
    with fails("NOT_FOUND"):
        daemon.factor(version={"value": 1})
    shutil.rmtree(base / "2")
    eventually(lambda: daemon.loaded("m") == {1})
    assert daemon.factor() == 1


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_version_displaces_nothing_and_is_tried_again_when_it_changes(start, base, kind):
    daemon = start("serve", base, QUICK)
    path = zoo.publish_version(base, 2, BROKEN[kind])
    eventually(lambda: has_error(daemon, 2))
    assert daemon.factor() == 1
    assert daemon.metric("tflserve_model_broken", version=2) == 1
    assert daemon.metric("tflserve_model_loads_total", result="failed") == 1
    assert 'model "m" v2 did not load' in daemon.log()
    path.write_bytes(zoo.scale(2))
    eventually(lambda: daemon.factor() == 2)
    assert daemon.metric("tflserve_model_broken") == 0


def test_a_broken_version_is_forgotten_once_it_is_deleted(start, base):
    zoo.publish_version(base, 2, BROKEN["html"])
    daemon = start("serve", base, QUICK)
    assert daemon.metric("tflserve_model_broken") == 1
    shutil.rmtree(base / "2")
    eventually(lambda: daemon.metric("tflserve_model_broken") == 0)
    assert list(daemon.versions("m")) == [1]


def test_overwriting_and_deleting_do_no_harm(start, base):
    daemon = start("serve", base, QUICK, "--missing_model_seconds=0")
    path = base / "1/model.tflite"
    path.write_bytes(b"\xff" * path.stat().st_size)
    eventually(lambda: has_error(daemon, 1))
    assert daemon.factor() == 1
    shutil.rmtree(base)
    time.sleep(0.2)
    assert daemon.factor() == 1
    zoo.publish_version(base, 1, zoo.scale(5))
    eventually(lambda: daemon.factor() == 5)


def test_models_come_and_go_in_a_repository(start, base):
    daemon = start("serve", base.parent, QUICK, "--missing_model_seconds=0.1")
    zoo.publish_version(base.parent / "n", 1, zoo.scale(7))
    eventually(lambda: daemon.loaded("n"))
    shutil.rmtree(base)
    eventually(lambda: not daemon.loaded("m"))
    assert daemon.factor("n") == 7


def test_a_kubernetes_volume_swaps_its_link(start, tmp_path):
    def swap(generation):
        zoo.publish(tmp_path / f"..{generation}/m.tflite", zoo.scale(generation))
        (tmp_path / "..new").symlink_to(f"..{generation}")
        os.replace(tmp_path / "..new", tmp_path / "..data")
        shutil.rmtree(tmp_path / f"..{generation - 1}", ignore_errors=True)

    swap(1)
    (tmp_path / "m.tflite").symlink_to("..data/m.tflite")
    daemon = start("serve", tmp_path, QUICK)
    swap(2)
    eventually(lambda: daemon.factor() == 2)
    assert len(daemon.triton.get_model_repository_index().models) == 1


def test_warm_up_requests_run_before_a_version_serves(start, base):
    def publish(version, value):
        folder = base / f".{version}"
        path = zoo.publish(folder / "assets.extra/tf_serving_warmup_requests", b"")
        log = {"request": predict_request("any", {"x": value})}
        with tf.io.TFRecordWriter(str(path)) as records:
            records.write(prediction_log_pb2.PredictionLog(predict_log=log).SerializeToString())
        zoo.publish(folder / "model.tflite", zoo.scale(version))
        folder.rename(base / str(version))

    publish(2, X)
    publish(3, X.T)
    daemon = start("serve", base)
    assert daemon.metric("tflserve_requests_total") == 0
    assert daemon.factor() == 2
    assert daemon.metric("tflserve_replans_total") == 0
    assert "warm-up file: record 0" in daemon.versions("m")[3].status.error_message
    assert start("serve", base, "--enable_model_warmup=false").factor() == 3


def test_a_version_waits_if_the_budget_has_no_room_for_both(start, tmp_path):
    base = tmp_path / "m"
    zoo.publish_version(base, 1, zoo.scale(1, ballast=10 << 20))
    daemon = start("serve", base, QUICK, f"--memory_limit_bytes={64 << 20}")
    zoo.publish_version(base, 2, zoo.scale(2, ballast=10 << 20))
    eventually(lambda: has_error(daemon, 2))
    assert "memory budget" in daemon.versions("m")[2].status.error_message
    assert daemon.factor() == 1


def test_200_swaps_under_load_fail_no_call_and_leak_no_memory(start, tmp_path):
    base, ballast = tmp_path / "m", 1 << 20
    zoo.publish_version(base, 1, zoo.scale(1, ballast))
    daemon = start("serve", base, QUICK)
    request, stop = predict_request("m", {"x": X}), threading.Event()

    def load():
        seen = set()
        while not stop.wait(0.001):
            reply = daemon.prediction.Predict(request, 30)
            assert reply.outputs["y"].float_val[0] == reply.model_spec.version.value
            seen.add(reply.model_spec.version.value)
        return seen

    def swap(version):
        if version % 10 == 0:
            zoo.publish_version(base, version - 1, list(BROKEN.values())[version // 10 % 4])
            eventually(lambda: has_error(daemon, version - 1))
        zoo.publish_version(base, version, zoo.scale(version, ballast))
        eventually(lambda: daemon.loaded("m") == {version})
        shutil.rmtree(base / str(version - 4), ignore_errors=True)

    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load) for _ in range(4)]
        try:
            for version in range(2, 22, 2):
                swap(version)
            before = daemon.memory()
            for version in range(22, 422, 2):
                swap(version)
        finally:
            stop.set()
    assert len(set.union(*(each.result() for each in loads))) > 100
    eventually(lambda: daemon.memory_is_below(before + 4 * ballast))
    eventually(lambda: daemon.metric("tflserve_memory_used_bytes") < 2 * ballast)
