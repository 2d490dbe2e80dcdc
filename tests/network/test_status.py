"""Status, health and metrics name whichever server is at fault, for the operator and for a partner."""

import re
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import fabric
from support.commands import wait_until
from support.hosts import found, invite, loopback_hosts

from fl_core.base.ports import fresh_ports
from gateway.metrics import Metrics
from network.runtime.processes import Processes

ALERTS = Path(__file__).parents[2] / "examples/alerts.yml"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, s3):
    with (
        loopback_hosts(tmp_path_factory.mktemp("status"), "Operator", "Hospital") as (operator, hospital),
        fresh_ports() as ports,
    ):
        found(operator, hospital, s3, "columns: [age]\nclasses: 2\nmin_participants: 2\n")
        for host in (operator, hospital):
            host.metrics_port = next(ports)
            host.run("fabric-up", "--metrics", host.metrics_port)
        yield operator, hospital


def metrics(host):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{host.metrics_port}/metrics", timeout=10).read().decode()
    except OSError:
        return ""


@contextmanager
def hung(host, name):
    process = Processes(host.folder / "federation").find(name)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


@pytest.mark.fabric
def test_a_hung_server_is_named_to_everyone(hosts):
    operator, hospital = hosts
    wait_until(lambda: "all answer" in hospital.run("fl-org", "status"))
    with hung(operator, "orderer-OperatorOrdering"), hung(hospital, "chaincode-Hospital"):

        def names_both():  # on a busy machine a sound peer may be slow too, which hides its chaincode
            said = hospital.run("fl-org", "status", status=3)
            assert "waiting for" not in said
            return "OperatorOrdering's orderer has not answered" in said and "Hospital's chaincode has not" in said

        wait_until(names_both)
        wait_until(lambda: "Hospital's chaincode has not" in operator.json("fl-gateway", "status")["trouble"])
        for host in hosts:
            wait_until(lambda host=host: 'server_up{organisation="Hospital",server="chaincode"} 0' in metrics(host))
            assert "fedwitness_held_up 1" in metrics(host)
    assert "Hospital's chaincode has not answered" in (operator.folder / "federation/logs/gateway.log").read_text()
    wait_until(lambda: all("fedwitness_held_up 0" in metrics(host) for host in hosts))


@pytest.mark.fabric
def test_a_dead_gateway_or_own_peer_is_no_success_and_monitoring_is_remembered(hosts):
    operator, hospital = hosts
    fabric.kill(operator.folder / "federation", "gateway")
    fabric.kill(hospital.folder / "federation", "peer-Hospital")
    assert "the gateway is not running" in operator.run("fl-gateway", "status", status=3)
    said = hospital.run("fl-org", "status", status=3)
    assert "Operator's gateway does not answer" in said and "Hospital's peer does not answer" in said
    for host in (hospital, operator):
        host.run("fabric-up")
    wait_until(lambda: all("fedwitness_held_up 0" in metrics(host) for host in hosts))


@pytest.mark.fabric
def test_a_label_stays_with_the_organisation_that_gave_it(hosts):
    operator, hospital = hosts
    invite(hospital, operator, "site", "--label", "St Mary's radiology")
    (hospital.folder / "data.csv").write_text("age,label\n1,0\n2,1\n")
    hospital.spawn("site", "fl-node", "start", "--invite", "site.invite", "--data", "data.csv")
    wait_until(lambda: "(St Mary's radiology): enrolled" in hospital.run("fl-org", "status"))
    assert not [path for path in operator.folder.rglob("*") if path.is_file() and b"St Mary" in path.read_bytes()]


def test_the_alert_rules_use_metrics_that_exist_and_promtool_accepts_them():
    known = {metric.name for metric in Metrics().registry.collect()}
    assert set(re.findall(r"fedwitness_\w+", ALERTS.read_text())) <= known
    if not shutil.which("promtool"):
        pytest.skip("promtool is not on the PATH")
    checked = subprocess.run(["promtool", "check", "rules", "--lint-fatal", ALERTS], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
