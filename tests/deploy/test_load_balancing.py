"""Replicas come and go under steady load, with deploy/'s HAProxy and client settings."""

import signal
import socketserver
import struct
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from socket import inet_aton

import grpc
import pytest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from harness import CHANNEL_OPTIONS, HOST, Daemon, code_of, eventually, free_port, predict_request
from programs import MODELS, ROOT, SETOSA, running

CLIENTS = 6
LONGEST_LOAD_SECONDS = 120
DOCUMENTED_POLICY = ("grpc.service_config", (ROOT / "deploy/grpc-service-config.json").read_text())
NO_RETRIES = ("grpc.enable_retries", 0)


class Load:
    """Clients that each keep one channel, and make one call after another."""

    def __init__(self, target, *options):
        self.outcomes = []
        self.last_answers = [time.monotonic()] * CLIENTS
        self._until = time.monotonic() + LONGEST_LOAD_SECONDS
        self._threads = [
            threading.Thread(target=self._call, args=(k, target, options)) for k in range(CLIENTS)
        ]
        for thread in self._threads:
            thread.start()

    def _call(self, client, target, options):
        request = predict_request("iris", SETOSA)
        with grpc.insecure_channel(target, [*CHANNEL_OPTIONS, *options]) as channel:
            grpc.channel_ready_future(channel).result(30)
            predict = PredictionServiceStub(channel).Predict
            while time.monotonic() < self._until:
                try:
                    self.outcomes.append(predict(request, 30).outputs["species"].string_val[0])
                except grpc.RpcError as error:
                    self.outcomes.append(code_of(error))
                self.last_answers[client] = time.monotonic()
                time.sleep(0.002)

    def failures(self):
        return [outcome for outcome in self.outcomes if outcome != b"setosa"]

    def is_stuck(self):
        return time.monotonic() - max(self.last_answers) > 0.3

    def close(self):
        self._until = 0
        for thread in self._threads:
            thread.join()


def calls(replica):
    return replica.metric("tflserve_requests_total", status="OK")


def wait_for_traffic(*replicas):
    for replica in replicas:
        enough = calls(replica) + 50
        eventually(lambda: calls(replica) >= enough)  # noqa: B023


@pytest.fixture
def start_replica():
    with ExitStack() as stack:

        def stop(replica):
            replica.process.kill()
            replica.process.wait()

        def start(*flags, **where):
            replica = Daemon("serve", MODELS, "--threads=1", *flags, **where)
            stack.callback(stop, replica)
            return replica

        yield start


@pytest.fixture
def replicas(start_replica):
    return [start_replica("--drain_delay_seconds=2") for _ in range(3)]


@pytest.fixture
def haproxy(replicas, tmp_path):
    """Its address. The config is the one that we ship, on other ports."""
    address = f"{HOST}:{free_port()}"
    config = (ROOT / "deploy/haproxy.cfg").read_text().replace(f"{HOST}:8500", address)
    for port, replica in zip((8510, 8520, 8530), replicas, strict=True):
        shipped = f"{HOST}:{port} port {port + 1}"
        assert shipped in config
        config = config.replace(shipped, f"{replica.address} port {replica.http_port}")
    (tmp_path / "haproxy.cfg").write_text(config)
    with running("haproxy", "-db", "-f", tmp_path / "haproxy.cfg"):
        yield address


def test_a_rolling_restart_fails_no_call(haproxy, replicas, start_replica):
    with closing(Load(haproxy, NO_RETRIES)) as load:
        wait_for_traffic(*replicas)
        for old in replicas:
            old.close()
            wait_for_traffic(
                start_replica("--drain_delay_seconds=2", ports=(old.port, old.http_port))
            )
    assert load.failures() == []


def failures_when_killed(replicas, load):
    """Freezes a replica until every client has a call on it, and then kills it."""
    victim, *others = replicas
    with closing(load):
        wait_for_traffic(*replicas)
        victim.process.send_signal(signal.SIGSTOP)
        eventually(load.is_stuck)
        victim.process.kill()
        wait_for_traffic(*others)
    return load.failures()


def test_a_killed_replica_costs_only_its_calls_in_flight(haproxy, replicas):
    failures = failures_when_killed(replicas, Load(haproxy, NO_RETRIES))
    assert set(failures) == {"UNAVAILABLE"}
    assert len(failures) <= CLIENTS


def test_with_the_retry_policy_a_killed_replica_costs_nothing(haproxy, replicas):
    assert failures_when_killed(replicas, Load(haproxy, DOCUMENTED_POLICY)) == []


def test_a_header_keeps_a_sequence_on_one_replica(haproxy, replicas):
    with grpc.insecure_channel(haproxy, CHANNEL_OPTIONS) as channel:
        predict, request = PredictionServiceStub(channel).Predict, predict_request("iris", SETOSA)
        for _ in range(30):
            predict(request, 30, [("x-sequence-id", "7")], wait_for_ready=True)
    assert sorted(map(calls, replicas)) == [0, 0, 30]


@contextmanager
def name_server(hosts):
    """Resolves any name to what `hosts` holds at that moment, as a headless Service does."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            query, connection = self.request
            question = query[12 : query.index(0, 12) + 5]
            wants_ipv4 = question.endswith(struct.pack("!HH", 1, 1))
            # A pointer to the question's name, its type and class, no caching, and four bytes.
            record = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4)
            answers = [record + inet_aton(host) for host in hosts if wants_ipv4]
            header = query[:2] + struct.pack("!5H", 0x8180, 1, len(answers), 0, 0)
            connection.sendto(b"".join([header, question, *answers]), self.client_address)

    with socketserver.UDPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"{HOST}:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_with_round_robin_a_replica_added_later_gets_its_share(start_replica):
    ports, hosts, replicas = (free_port(), free_port()), [], []

    def add_replica(host):
        replicas.append(start_replica("--max_connection_age_seconds=2", host=host, ports=ports))
        hosts.append(host)

    def calls_are_spread_evenly():
        before = [calls(replica) for replica in replicas]
        wait_for_traffic(replicas[0])
        gains = [calls(replica) - count for replica, count in zip(replicas, before, strict=True)]
        return min(gains) > 0.8 * max(gains)

    add_replica("127.0.0.2")
    add_replica("127.0.0.3")
    resolve_at_once = ("grpc.dns_min_time_between_resolutions_ms", 100)
    with name_server(hosts) as dns:
        target = f"dns://{dns}/tflserve.test:{ports[0]}"
        with closing(Load(target, DOCUMENTED_POLICY, resolve_at_once)) as load:
            wait_for_traffic(*replicas)
            add_replica("127.0.0.4")
            eventually(calls_are_spread_evenly)
    assert load.failures() == []
