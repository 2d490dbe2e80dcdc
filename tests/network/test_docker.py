"""The Docker runtime on a real engine, used by somebody who is not root. The tests run in order."""

import os
import shutil

import pytest
from support.commands import wait_until
from support.docker_engine import docker_engine
from support.hosts import namespaced_hosts, stopping

from network.fabric import binaries

pytestmark = pytest.mark.fabric

NOBODY = 65534
# It may still read the checkout and its Python, wherever root keeps them.
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
AS_NOBODY += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search", "--securebits=+no_setuid_fixup"]


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    with (
        namespaced_hosts(tmp_path_factory.mktemp("docker"), "operator", "auditor") as (host, auditor),
        docker_engine(host, NOBODY) as engine,
        stopping([host]),
    ):
        (host.folder / "federation.yaml").write_text("rounds: 1\nmin_participants: 2\n")
        os.chown(host.folder, NOBODY, NOBODY)
        host.launcher = [
            shutil.which(host.launcher[0]),
            *host.launcher[1:],
            shutil.which("setpriv"),
            *AS_NOBODY[1:],
        ]
        host.environment |= {"PATH": "/nowhere", "HOME": str(host.folder), "XDG_CACHE_HOME": str(host.folder)}
        yield host, auditor, engine


def names(engine, **options):
    return sorted(each.labels["fedwitness.name"] for each in engine.containers.list(**options))


def test_docker_is_the_default_without_fabric_and_trains(machines):
    host, _, engine = machines
    host.up()
    assert names(engine) == ["orderer-Ordering", "peer-Operator", "peer-Partner", "ports"]
    bridge = engine.networks.get("bridge").attrs["IPAM"]["Config"][0]["Subnet"].rpartition(".")[0] + ".1"
    addresses = [each.rpartition(":")[0] for each in host.listeners()]
    assert sorted(addresses) == ["127.0.0.1"] * 6 + [bridge] * 2  # the two are the chaincode servers
    host.join_sample(2)
    host.wait_for("site1", "training has finished")


def test_a_dead_container_is_replaced_and_the_ledger_outlives_them_all(machines):
    host, _, engine = machines
    before = {each.labels["fedwitness.name"]: each for each in engine.containers.list()}
    os.kill(before["peer-Operator"].attrs["State"]["Pid"], 9)  # Docker brings this one back, since it was not told to
    wait_until(lambda: engine.containers.get(before["peer-Operator"].id).attrs["RestartCount"])
    wait_until(lambda: engine.containers.get(before["peer-Operator"].id).status == "running")
    before["peer-Partner"].kill()
    before["peer-Partner"].wait()
    host.up()
    assert [each.labels["fedwitness.name"] for each in engine.containers.list() if each not in before.values()] == [
        "peer-Partner"
    ]

    assert "Stopped 6 servers" in host.run("fabric-down")
    assert names(engine, all=True) == [] and engine.volumes.list() == []
    (host.folder / "federation.yaml").write_text("rounds: 2\nmin_participants: 2\n")
    host.run("fabric-up", "--listen", "0.0.0.0", "--public-name", host.address)
    wait_until(lambda: host.json("fl-gateway", "status")["trained"] == 2)
    assert sum(each.startswith(("0.0.0.0:", "*:")) for each in host.listeners()) == 3  # the peers and the gateway


def test_an_auditor_on_another_host_reaches_both_peers(machines):
    host, auditor, _ = machines
    host.run("fl-org", "invite", "--auditor", "--updates", "-o", "auditor.invite")
    host.send("auditor.invite", auditor)
    auditor.run("audit", "join", "--invite", "auditor.invite")
    said = auditor.run("audit", "verify", "--all")
    assert "Operator's peer and Partner's peer" in said and "1-2: recomputed" in said


def test_the_user_owns_every_file(machines):
    host, _, _ = machines
    files = list((host.folder / "federation").rglob("*"))
    assert sum(file.name == "blockfile_000000" for file in files) == 3
    assert {(file.lstat().st_uid, file.lstat().st_gid) for file in files} == {(NOBODY, NOBODY)}


def test_the_same_ledger_carries_on_as_processes(machines):
    host, _, engine = machines
    host.environment["PATH"] = os.defpath
    host.run("fabric-up", "--runtime", "process", "--fabric-bin", binaries.obtain(None).peer.parent)
    assert names(engine, all=True) == []
    assert "round 2" in host.run("fl-node", "verify", "--dir", "site1", "--round", 2)
