"""A real Prometheus scrapes the daemon, for the dashboard and the alerts of deploy/monitoring."""

import json
import math
import re
import urllib.parse
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from harness import HOST, Daemon, X, eventually, fails, free_port
from programs import MODELS, ROOT, SETOSA, call, running

ALERTS = ROOT / "deploy/monitoring/alerts.yaml"
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())


@pytest.fixture(scope="module")
def daemon():
    with closing(Daemon("serve", MODELS)) as started:
        yield started


def use(daemon):
    daemon.predict("iris", SETOSA)
    with fails("INVALID_ARGUMENT"):
        daemon.predict("iris", {"measurements": X})


@pytest.fixture(scope="module")
def query(daemon, tmp_path_factory):
    """Gives the numbers that an expression yields. The config is the Compose file's, sped up."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"{HOST}:{free_port()}"
    config = (ROOT / "deploy/compose/prometheus.yaml").read_text()
    config = config.replace("tflserve:8501", daemon.http_address).replace("15s", "500ms")
    (folder / "config.yaml").write_text(config.replace(ALERTS.name, str(ALERTS)))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(expression):
        form = urllib.parse.urlencode({"query": expression}).encode()
        with direct.open(f"http://{address}/api/v1/query", form, 30) as reply:
            values = [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]
        return [value for value in values if not math.isnan(value)]

    def has_seen_traffic():
        use(daemon)
        try:
            return any(ask('rate(tflserve_requests_total{status!="OK"}[1m])'))
        except OSError:
            return False

    flags = [f"--config.file={folder}/config.yaml", f"--storage.tsdb.path={folder}/data"]
    with running("prometheus", *flags, f"--web.listen-address={address}"):
        eventually(has_seen_traffic, 60)
        yield ask


def test_promtool_passes_the_metrics(daemon):
    use(daemon)
    metrics = daemon.http("/metrics")[1]
    assert b"tflserve_arena_bytes" in metrics
    call("promtool", "check", "metrics", stdin=metrics)


def test_each_alert_fires_when_it_should():
    assert "SUCCESS" in call("promtool", "check", "rules", ALERTS)
    assert "SUCCESS" in call("promtool", "test", "rules", Path(__file__).with_name("alerts.yaml"))


def test_the_alerts_read_metrics_that_exist(query):
    names = set(re.findall(r"tflserve_\w+", ALERTS.read_text()))
    assert names
    assert [name for name in names if not query(name)] == []


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_every_query_of_the_dashboard_returns_data(query, panel):
    for target in panel["targets"]:
        assert query(target["expr"].replace("$model", ".*").replace("$__rate_interval", "1m"))
