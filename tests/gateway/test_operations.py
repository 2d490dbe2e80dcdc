import base64
import itertools
import json
import os
import pty
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing

import grpc
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2 import HealthCheckResponse as Health
from grpc_health.v1.health_pb2_grpc import HealthStub
from support.chains import open_notebook
from support.commands import BIN, Federation, run, wait_until
from support.gateways import founded, parts
from support.relay import relay
from support.s3 import objects_in

from fedwitness.lab.data import sample
from fedwitness.lab.data.split import split
from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.proxy import proxy_for, route_to
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.contract_api import Refused
from fl_core.ledger.protocol.identity import Identity, key_pem
from fl_core.messages.generated import node_pb2 as api
from fl_core.messages.generated import records_pb2 as pb
from fl_core.messages.signing import sign
from fl_core.store.api import open_store
from gateway.federation.state_mirror import Mirror
from gateway.observe.listeners import ALIVE, READY
from network.fabric.ports import fresh_endpoints


@pytest.fixture
def gateway(tmp_path):
    with founded(tmp_path, name="[red]x-rays", min_participants=2) as gateway:
        yield gateway


@pytest.fixture
def no_proxy_settings(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def health_of(gateway, service):
    with grpc.insecure_channel(gateway.status()["health"], [("grpc.enable_http_proxy", 0)]) as channel:
        return HealthStub(channel).Check(HealthCheckRequest(service=service)).status


def play_round(sites, number):
    round_ = sites[0].round(number)
    for site in sites:
        site.link.upload(*site.update(round_))


def test_metrics_count_the_work_and_name_nobody(gateway):
    gateway.start()
    sites = [gateway.join(), gateway.join()]
    play_round(sites, 1)
    wait_until(lambda: gateway.metric("rounds_trained") == 1)
    sites[0].stub("invited").Read.future(sites[0].member.ask()).code()
    sites[0].channel().unary_unary("/made.Up/Name").future(b"").code()
    wait_until(lambda: gateway.metric("calls_total", method="Read", code="PERMISSION_DENIED") == 1)
    assert gateway.metric("calls_total", method="Upload", code="OK") == gateway.metric("participants_enrolled") == 2
    assert gateway.metric("received_bytes_total") > 2 * len(sites[0].update(sites[0].round())[1])
    page = gateway.scrape()
    assert not [word for word in ("Name", "127.0.0.1", *(site.member.id.hex() for site in sites)) if word in page]
    listening = [each for each in psutil.Process(gateway.process.pid).net_connections() if each.status == "LISTEN"]
    assert [each.laddr.ip.removeprefix("::ffff:") for each in listening] == ["127.0.0.1"] * 3


def test_monitoring_port_that_is_mistyped_or_taken_is_named(gateway):
    gateway.start("--health", "", "--metrics", "")
    assert sum(each.status == "LISTEN" for each in psutil.Process(gateway.process.pid).net_connections()) == 1
    gateway.stop()
    serve = ("fl-gateway", "serve", "--dir", gateway.folder)
    assert "--health takes a port" in run(gateway.folder, *serve, "--health", "yes", status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--metrics" in run(gateway.folder, *serve, "--metrics", taken.getsockname()[1], status=3)


def test_sigterm_lets_an_upload_commit_releases_watchers_and_logs_json(gateway):
    gateway.start("--log-format", "json")
    site, _ = gateway.join(), gateway.join()
    signed, contents = site.update(site.round())
    watch = site.stub().Watch.future(api.Interest(ask=site.member.ask(), done_with=1))
    sending, go_on = parts(signed, contents), threading.Event()
    upload = site.stub().Upload.future(itertools.chain([next(sending)], iter(go_on.wait, True), sending))
    wait_until(lambda: gateway.metric("open_calls") == 2)
    assert health_of(gateway, ALIVE) == health_of(gateway, READY) == Health.SERVING
    gateway.process.terminate()
    assert watch.result() == api.Endorsed()
    assert health_of(gateway, ALIVE) == Health.NOT_SERVING
    go_on.set()
    assert upload.code() == grpc.StatusCode.OK and gateway.process.wait(30) == 0
    lines = [json.loads(line) for line in (gateway.folder / "out").read_text().splitlines()]
    assert all({"time", "level", "logger", "message"} <= line.keys() for line in lines)
    assert ("open", 1) in [(line.get("step"), line.get("round")) for line in lines]
    assert lines[-1]["message"] == "stopped"
    gateway.start()
    assert wait_until(lambda: site.stub().Read.future(site.member.ask()).code() == grpc.StatusCode.OK)
    assert "1 of 2 are in" in gateway.status()["waiting_for"]


def test_gateway_whose_work_hangs_still_stops(gateway):
    hang = "import time, fl_core.terminal.signals as s, gateway.core.writer as d\n"
    hang += "s.LIMIT_SECONDS = 1; d.Driver.run = "
    gateway.start(before=hang + "lambda _: time.sleep(999)")
    assert gateway.stop() == 0 and "without waiting" in gateway.log()


def test_federation_moves_to_s3_and_no_erasure_is_recorded_while_that_is_away(gateway, s3):
    gateway.start()
    sites = [gateway.join(), gateway.join()]
    play_round(sites, 1)
    sites[0].round(2)
    gateway.stop()
    first_round, store = gateway.files(), open_store(gateway.folder)
    with relay(s3.port) as line:
        environment = s3.environment | {"AWS_ENDPOINT_URL": f"http://{line.address}"}
        gateway.start("--store", s3.new_prefix(), environment=environment)
        assert (gateway.files(), set(objects_in(store.bucket))) == (set(), first_round)
        sites[0].link.shake_hands(), sites[1].link.shake_hands()
        play_round(sites, 2)
        model = sites[0].round(3).base_model
        assert sites[0].link.download(model, 1 << 30) == store.read(model)

        line.cut_after, leaver = 0, sites[0].member
        request = pb.ErasureRequest(federation=leaver.federation, participant=leaver.id)
        leaver.link.file(pb.Filing(request=sign(leaver.key, request)))
        wait_until(lambda: "cannot be used" in gateway.status()["trouble"])
        assert (health_of(gateway, ALIVE), health_of(gateway, READY)) == (Health.SERVING, Health.NOT_SERVING)
        which = bytes.fromhex(gateway.status()["requests"][0]["id"])
        assert gateway.metric("held_up") == 1 and not leaver.read(request=which).reply.request.attempts[0].deleted_ms

        line.cut_after = float("inf")
        wait_until(lambda: health_of(gateway, READY) == Health.SERVING)
        charter = leaver.read().federation.charter
        assert set(objects_in(store.bucket)) == {charter.definition.hex(), charter.initial_model.hex()}


def test_status_is_a_live_table_on_a_terminal_and_lines_in_a_pipe(gateway):
    gateway.start()
    words = [BIN / "fl-gateway", "status", "--dir", gateway.folder, "--watch"]
    screen, terminal = pty.openpty()
    table = subprocess.Popen(words, stdout=terminal, stderr=terminal, env={"TERM": "xterm", "LANG": "C.UTF-8"})
    os.close(terminal)
    lines = subprocess.Popen([*words, "--json"], stdout=subprocess.PIPE)
    for process in (table, lines):
        gateway.stack.callback(process.kill)
    shown = b""
    for count in (0, 1):
        while b"%d enrolled" % count not in shown:
            shown += os.read(screen, 1 << 16)
        assert json.loads(lines.stdout.readline())["enrolled"] == count
        if not count:
            gateway.join()
    assert "│".encode() in shown and b"[red]x-rays" in shown
    for process in (table, lines):
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    os.close(screen)


def test_plain_status_loads_nothing_heavy(gateway):
    gateway.start()
    words = [sys.executable, "-X", "importtime", "-m", "gateway", "status", "--dir", gateway.folder]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "participants  0 enrolled" in done.stdout
    assert not [name for name in ("grpc", "rich", "numpy", "pydantic", "obstore") if name in done.stderr]


def test_node_trains_through_a_proxy_logs_json_and_stops_on_sigterm(tmp_path, monkeypatch, no_proxy_settings):
    with founded(tmp_path / "federation", input_shape=[1, 28, 28], min_participants=1, quorum=1, rounds=1) as gateway:
        # No resolver knows this name, so only the proxy can lead there.
        gateway.start("--public-name", "gateway.invalid")
        port, commands = gateway.home.address().port, Federation(tmp_path, "embedded")
        gateway.stack.callback(commands.down)
        proxy = gateway.stack.enter_context(relay(port, proxy=True))
        monkeypatch.setenv("HTTPS_PROXY", f"nurse:open%20sesame@{proxy.address}")
        data = split(sample.FOLDER, tmp_path / "data", 20, dirichlet=None, seed=1)[0]
        commands.join("node", "--data", data, "--log-format", "json")
        commands.wait_for("node", "training has finished")
        assert commands.stop("node") == 0
        lines = [json.loads(line)["message"] for line in commands.log("node").splitlines()]
        assert lines[-1].startswith("stopped") and any(line.startswith("round 1: ") for line in lines)

        site, connections = gateway.join(), len(proxy.requests)
        query = api.Query(model=bytes.fromhex(gateway.status()["model"]), salt=bytes(32), inputs=[bytes(4 * 784)])
        with pytest.raises(Refused, match="no erasure request awaits"):
            site.link.predict(query)
        assert len(proxy.requests) > connections
        assert {request.split()[1] for request in proxy.requests} == {f"gateway.invalid:{port}"}
        assert all(base64.b64encode(b"nurse:open sesame").decode() in request for request in proxy.requests)
        assert proxy.sent > gateway.metric("received_bytes_total") > 100_000


def test_proxy_settings_are_read_as_people_write_them(monkeypatch, no_proxy_settings):
    assert proxy_for("gateway.example:443") == ""
    monkeypatch.setenv("https_proxy", "http://me:secret@proxy.example:3128/")
    monkeypatch.setenv("NO_PROXY", "other.example, .inside.example")
    assert route_to("gateway.example:443") == "gateway.example:443 (through the proxy proxy.example:3128)"
    assert [proxy_for(address) for address in ("a.inside.example:1", "127.0.0.1:1", "[::1]:1")] == [""] * 3
    for mistaken in ("socks5://proxy.example:1080", "proxy.example:port"):
        monkeypatch.setenv("https_proxy", mistaken)
        with pytest.raises(BadInput, match="https_proxy must"):
            proxy_for("gateway.example:443")


def test_chaincode_server_answers_health_checks_logs_json_and_stops_on_sigterm(tmp_path):
    with fresh_endpoints() as endpoints:
        consortium = Consortium.create(tmp_path, "fabric", endpoints)
    organisation = consortium.operator
    endpoint = consortium.endpoint(organisation, "chaincode")
    words = [
        sys.executable,
        "-m",
        "network.fabric.chaincode_server",
        "package",
        endpoint.address,
        tmp_path,
        organisation,
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | {"FEDWITNESS_LOG_FORMAT": "json"}) as server:
        try:
            assert json.loads(server.stdout.readline())["message"] == f"serving at {endpoint.address}"
            tls = Identity.load(consortium.tls_folder(endpoint), organisation)
            pair = grpc.ssl_channel_credentials(consortium.tls_roots[organisation], key_pem(tls.key), tls.certificate)
            with grpc.secure_channel(endpoint.address, pair, [("grpc.enable_http_proxy", 0)]) as channel:
                assert HealthStub(channel).Check(HealthCheckRequest()).status == Health.SERVING
        finally:
            server.terminate()
        assert (json.loads(server.stdout.readline())["message"], server.wait(30)) == ("stopped", 0)


def test_mirror_reports_a_lost_peer_until_it_is_back_with_no_new_block(tmp_path, monkeypatch):
    ledger, back = open_notebook(Consortium.create(tmp_path, "embedded")), threading.Event()
    ledger.submit("add", b"key")

    def blocks(start, follow=False, real=ledger.blocks):
        if follow and not back.is_set():
            raise Unavailable("no peer")
        return real(start, follow=follow)

    monkeypatch.setattr(ledger, "blocks", blocks)
    with closing(Mirror(ledger)) as mirror:
        wait_until(lambda: mirror.trouble == "no peer")
        back.set()
        wait_until(lambda: not mirror.trouble)
