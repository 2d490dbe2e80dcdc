"""Several hosts on one machine: network namespaces on a bridge of their own, with no way out of it."""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from support.commands import BIN, Federation, run


class Host(Federation):
    """Runs the commands in its namespace and its own folder."""

    def __init__(self, folder, address, launcher):
        super().__init__(folder, "fabric")
        self.address, self.launcher = address, launcher
        self.environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        folder.mkdir()

    def run(self, command, *words, status=0, answer=""):
        return run(
            self.folder, command, *words, status=status, launcher=self.launcher, env=self.environment, answer=answer
        )

    def spawn(self, name, command, *words):
        with (self.folder / f"{name}.log").open("a") as log:
            words = [*self.launcher, BIN / command, *map(str, words)]
            self.processes[name] = subprocess.Popen(
                words, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )

    def send(self, name, *others):
        """As a mail program might pass it on."""
        for other in others:
            text = (self.folder / name).read_text().replace("\n", "\r\n")
            (other.folder / name).write_bytes(f"Here it is.\r\n\r\n{text}".encode())

    def listeners(self):
        """Addresses with their ports."""
        listed = subprocess.run(
            [*self.launcher, shutil.which("ss"), "-Hltn"], capture_output=True, text=True, check=True
        ).stdout
        return [line.split()[3].replace("[::ffff:", "").replace("]", "") for line in listed.splitlines()]


def _ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


@contextmanager
def namespaced_hosts(folder, *names):
    if os.geteuid() or not all(map(shutil.which, ("ip", "nsenter"))):
        pytest.skip("network namespaces take root, and `ip` from iproute2")
    spaces = [f"fedwitness-{secrets.token_hex(4)}" for _ in names]
    with ExitStack() as stack:
        for space in spaces:
            try:
                _ip("netns", "add", space)
            except subprocess.CalledProcessError as error:
                pytest.skip(f"no network namespace can be made here: {error.stderr.decode().strip()}")
            stack.callback(_ip, "netns", "delete", space)
        hub, hosts = spaces[0], []
        _ip("-n", hub, "link", "add", "lan", "type", "bridge")
        for number, (name, space) in enumerate(zip(names, spaces, strict=True), 1):
            if space != hub:
                _ip("-n", hub, "link", "add", f"port{number}", "type", "veth", "peer", "name", "lan", "netns", space)
                _ip("-n", hub, "link", "set", f"port{number}", "master", "lan", "up")
            _ip("-n", space, "address", "add", f"10.77.0.{number}/24", "dev", "lan")
            for device in ("lo", "lan"):
                _ip("-n", space, "link", "set", device, "up")
            hosts.append(Host(folder / name, f"10.77.0.{number}", ["nsenter", f"--net=/run/netns/{space}"]))
        yield hosts


@contextmanager
def stopping(hosts):
    try:
        yield
    finally:
        for host in hosts:
            host.down()


@contextmanager
def loopback_hosts(folder, *names):
    """Folders alone, which needs no root."""
    hosts = [Host(folder / name, "127.0.0.1", []) for name in names]
    with stopping(hosts):
        yield hosts


def found(operator, hospital, s3, settings):
    """Takes two organisations from their keys to their agreement. The operator's `fabric-up` is left to the test."""
    for host, role in [(operator, ["--operator"]), (hospital, [])]:
        host.environment |= s3.environment
        host.run("fl-org", "init", host.folder.name, "--public-name", "127.0.0.1", *role)
    hospital.send("Hospital.card", operator)
    (operator.folder / "federation.yaml").write_text(settings)
    operator.run("fl-org", "join", "Hospital.card", "--store", s3.new_bucket(), "--yes")
    operator.send("federation.founding", hospital)
    hospital.run("fl-org", "join", "federation.founding", "--yes")


def invite(inviter, countersigner, site, *options):
    inviter.run("fl-org", "invite", *options, "-o", f"{site}.ticket")
    inviter.send(f"{site}.ticket", countersigner)
    countersigner.run("fl-org", "countersign", f"{site}.ticket", answer="y\n")
    countersigner.send(f"{site}.approval", inviter)
    return inviter.run("fl-org", "invite", f"{site}.approval", "-o", f"{site}.invite")
