"""TLS, client certificates and the bearer token."""

import http.client
import json
import shutil
import ssl
import subprocess

import grpc
import pytest
from tensorflow_serving.apis import prediction_service_pb2_grpc

from harness import CHANNEL_OPTIONS, HOST, X, eventually, fails, free_port, predict_request, run


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """NAME.crt and NAME.key, each signed by itself."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "renewed", "client", "stranger"):
        command = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
            f" -addext subjectAltName=IP:{HOST} -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def tls_flags(folder, name="server"):
    return f"--tls_cert_file={folder}/{name}.crt", f"--tls_key_file={folder}/{name}.key"


def grpc_works(daemon, keys, trusted="server", client=None):
    identity = [(keys / f"{client}.{end}").read_bytes() for end in ("key", "crt") if client]
    credentials = grpc.ssl_channel_credentials((keys / f"{trusted}.crt").read_bytes(), *identity)
    with grpc.secure_channel(daemon.address, credentials, CHANNEL_OPTIONS) as channel:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        return stub.Predict.future(predict_request("scale", {"x": X}), 30).exception() is None


def https_works(daemon, keys, trusted="server", client=None):
    context = ssl.create_default_context(cafile=keys / f"{trusted}.crt")
    if client:
        context.load_cert_chain(keys / f"{client}.crt", keys / f"{client}.key")
    connection = http.client.HTTPSConnection(HOST, daemon.http_port, timeout=30, context=context)
    try:
        for _ in range(2):
            body = json.dumps({"inputs": [[1, 2, 3]] * 20_000})
            connection.request("POST", "/v1/models/scale:predict", body)
            assert json.load(connection.getresponse())["outputs"]["total"] == [12] * 20_000
    except OSError:
        return False
    finally:
        connection.close()
    return True


def test_tls_and_its_renewal(start, models, keys, tmp_path):
    shutil.copytree(keys, tmp_path, dirs_exist_ok=True)
    daemon = start("serve", models, *tls_flags(tmp_path))
    assert grpc_works(daemon, keys) and https_works(daemon, keys)
    with fails("UNAVAILABLE"):
        daemon.predict("scale", {"x": X})
    shutil.copy(keys / "renewed.crt", tmp_path / "server.crt")
    assert https_works(daemon, keys)  # The new key has not come yet.
    shutil.copy(keys / "renewed.key", tmp_path / "server.key")
    assert https_works(daemon, keys, "renewed")
    eventually(lambda: grpc_works(daemon, keys, "renewed"))


def test_mutual_tls_leaves_the_metrics_port_open(start, models, keys):
    port = free_port()
    flags = [f"--tls_client_ca_file={keys}/client.crt", f"--metrics_port={port}"]
    daemon = start("serve", models, *tls_flags(keys), *flags)
    for works in (grpc_works, https_works):
        assert works(daemon, keys, client="client")
        assert not works(daemon, keys, client="stranger")
        assert not works(daemon, keys)
    paths = ["/v2/health/ready", "/metrics", "/v2/models/scale"]
    assert [daemon.http(path, port=port)[0] for path in paths] == [200, 200, 404]
    trust = [f"--server={daemon.address}", f"--tls_ca_file={keys}/server.crt"]
    assert run("health", *trust, *tls_flags(keys, "client")).returncode == 0


def test_tensorflow_servings_ssl_config(start, models, keys, tmp_path):
    fields = {"server_key": "server.key", "server_cert": "server.crt", "custom_ca": "client.crt"}
    lines = [f"{field}: {json.dumps((keys / name).read_text())}" for field, name in fields.items()]
    (tmp_path / "ssl").write_text("\n".join([*lines, "client_verify: true"]))
    daemon = start("serve", models, f"--ssl_config_file={tmp_path}/ssl")
    assert grpc_works(daemon, keys, client="client")
    assert not grpc_works(daemon, keys)


def test_a_key_that_does_not_fit_stops_the_start(models, keys):
    result = run("serve", models, tls_flags(keys)[0], tls_flags(keys, "client")[1])
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "as the TLS key" in result.stderr


def test_the_token_guards_all_but_probes(start, models, tmp_path):
    (tmp_path / "token").write_text("sesame\n")
    daemon = start("serve", models, f"--auth_token_file={tmp_path}/token")
    right, wrong = ({"authorization": f"Bearer {token}"} for token in ("sesame", "sesamo"))
    stream = daemon.channel.stream_stream("/inference.GRPCInferenceService/ModelStreamInfer")
    for headers in ({}, wrong):
        with fails("UNAUTHENTICATED"):
            daemon.infer("scale", {"x": X}, headers=headers)
        with fails("UNAUTHENTICATED"):
            daemon.triton.get_model_metadata("scale", headers=headers)
        with fails("UNAUTHENTICATED"):
            list(stream(iter([b""]), metadata=list(headers.items())))
        assert daemon.http("/v1/models/scale", headers=headers)[0] == 401
    assert daemon.infer("scale", {"x": X}, headers=right)["total"] == [12]
    assert daemon.http("/v1/models/scale", headers=right)[0] == 200
    assert daemon.triton.is_server_ready() and daemon.http("/v2/health/ready")[0] == 200
    assert daemon.metric("tflserve_requests_total", status="UNAUTHENTICATED") == 2
    assert "sesam" not in daemon.log()
