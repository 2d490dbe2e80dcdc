"""Federations on real Fabric, run by the first release's own commands."""

import os
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import evidence
from sites import MODEL, write_data
from support import commands, hosts
from support.commands import wait_until
from support.s3 import s3_server

import chaincode

SETTINGS = "input_shape: [1, 8, 8]\nclasses: 5\nepochs: 2\nrounds: 3\nmarking_rounds: 5\nmin_participants: 3\n"
SITES = ("site1", "site2", "site3")


@contextmanager
def released_commands():
    """Puts the commands of the release on the PYTHONPATH in the place of the installed ones."""
    project = tomllib.loads((Path(chaincode.__file__).parents[1] / "pyproject.toml").read_text())["project"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for command, entry in project["scripts"].items():
            module, function = entry.split(":")
            (folder / command).write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
            (folder / command).chmod(0o700)
        with patch.object(commands, "BIN", folder), patch.object(hosts, "BIN", folder):
            yield


def site_options(site):
    return "--data", Path("data", f"{site}.npz").absolute(), "--model", Path(MODEL["model"]).absolute()


def requests_of(host):
    return host.json("fl-gateway", "status")["requests"]


def separate(sample):
    """Three organisations with keys of their own amend the rules, revoke a site, erase it, and revoke an auditor."""
    write_data(Path("data"), len(SITES))
    with (
        released_commands(),
        tempfile.TemporaryDirectory() as scratch,
        s3_server(Path(scratch, "s3")) as store,
        patch.dict(os.environ, store.environment),
        hosts.loopback_hosts(Path(scratch), "Operator", "Hospital", "Lab") as parties,
    ):
        operator, hospital, lab = parties
        settings = f"{SETTINGS}model: {Path(MODEL['model']).absolute()}\n"
        (operator.folder / "federation.yaml").write_text(settings)
        for host in parties:
            role = ["--operator"] if host is operator else []
            host.run("fl-org", "init", host.folder.name, "--public-name", host.address, *role)
        for host in (hospital, lab):
            host.send(f"{host.folder.name}.card", operator)
        operator.run("fl-org", "join", "Hospital.card", "Lab.card", "--store", store.new_bucket(), answer="y\n")
        operator.send("federation.founding", hospital, lab)
        for host in (hospital, lab):
            host.run("fl-org", "join", "federation.founding", answer="y\n")
        operator.run("fabric-up")
        for host, site in zip(parties, SITES, strict=True):
            hosts.invite(operator, lab if host is lab else hospital, site)
            operator.send(f"{site}.invite", host)
            host.spawn("site", "fl-node", "start", "--invite", f"{site}.invite", *site_options(site))
        for host in parties:
            host.wait_for("site", "training has finished")
        evidence.audit_midway(hospital.folder / "federation", sample)

        (operator.folder / "federation.yaml").write_text(settings.replace("\nrounds: 3", "\nrounds: 4"))
        operator.run("fabric-up")
        for host in (hospital, lab):
            host.run("fl-org", "countersign", "--yes")
        wait_until(lambda: operator.json("fl-gateway", "status")["trained"] == 4)
        hospital.run("fl-node", "leave", "--yes")
        wait_until(lambda: [each["verdict"] != "PENDING" for each in requests_of(operator)] == [True])
        marked = hospital.json("fl-node", "verify-unlearning")["request"]
        operator.run("fl-org", "revoke", lab.json("fl-node", "status")["participant"], "--yes")
        hospital.run("fl-org", "countersign", "--yes")
        lab.processes["site"].wait(120)
        lab.run("fl-node", "leave", "--yes")
        wait_until(lambda: [each["verdict"] != "PENDING" for each in requests_of(operator)] == [True, True])
        revoked = lab.json("fl-node", "verify-unlearning")["request"]
        auditor = hosts.invite(hospital, lab, "auditor", "--auditor", "--updates").split("for auditor ")[1][:8]
        hospital.run("fl-org", "revoke", "--auditor", auditor, "--yes")
        names = {revoked: "revoked", marked: "marked"}
        evidence.audit_at_the_end(hospital.folder / "federation", sample, names, in_place=True)


ON_FABRIC = {"separate": separate}
