"""A Docker engine of the test's own, in a network namespace, with stand-ins for Fabric's two images.

The stand-ins have the layout of Fabric's Dockerfiles, with busybox for Ubuntu and the installed binaries.
"""

import io
import re
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import docker
import pytest
from support.commands import wait_until

from network.fabric import binaries
from network.runtime.docker_containers import IMAGES

_COMMANDS = {"peer": '["peer", "node", "start"]', "orderer": '["orderer", "start"]'}


@contextmanager
def docker_engine(host, group):
    """Members of `group` may use it. It is `host`'s default engine."""
    if not all(map(shutil.which, ("dockerd", "busybox", "setpriv"))):
        pytest.skip("a Docker engine for the test takes Debian's docker.io and busybox-static")
    with tempfile.TemporaryDirectory() as name:  # short, since sockets go there
        folder = Path(name)
        folder.chmod(0o711)
        address = f"unix://{folder}/socket"
        (folder / "daemon.json").write_text("{}")
        places = {"data-root": "data", "exec-root": "run", "pidfile": "pid", "config-file": "daemon.json"}
        options = [f"--{option}={folder / place}" for option, place in places.items()]
        # In a mount namespace too, so that nothing stays mounted if it dies.
        command = [*host.launcher, "unshare", "--mount", "dockerd", *options, f"--host={address}", f"--group={group}"]
        with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as daemon:
            try:
                with closing(wait_until(lambda: _connect(daemon, address, folder / "log"))) as engine:
                    programs = binaries.obtain(None)
                    for service in IMAGES:
                        _import_stand_in(engine, service, getattr(programs, service))
                    host.environment["DOCKER_HOST"] = address
                    yield engine
            finally:
                daemon.terminate()


def _connect(daemon, address, log):
    if daemon.poll() is not None:
        pytest.skip(f"dockerd does not start here: {log.read_text().strip().splitlines()[-1]}")
    with suppress(docker.errors.DockerException):
        return docker.DockerClient(address)


def _import_stand_in(engine, service, program):
    busybox = shutil.which("busybox")
    linked = subprocess.run(["ldd", program, busybox], capture_output=True, text=True).stdout
    files = {library: library for library in re.findall(r"(/\S+) \(0x", linked)}
    files |= {f"/usr/local/bin/{service}": program, "/bin/busybox": busybox}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for inside, outside in files.items():
            archive.add(outside, inside)
        entries = [(f"bin/{name}", tarfile.SYMTYPE, 0o777) for name in ("sh", "sleep", "cp", "mkdir")]
        entries += [(name, tarfile.DIRTYPE, 0o755) for name in ("etc/hyperledger/fabric", "var/hyperledger", "var/log")]
        for name, kind, mode in [*entries, ("tmp", tarfile.DIRTYPE, 0o1777)]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.linkname = kind, mode, "busybox" * (kind == tarfile.SYMTYPE)
            archive.addfile(entry)
    changes = [
        "ENV FABRIC_CFG_PATH=/etc/hyperledger/fabric",
        "VOLUME /etc/hyperledger/fabric /var/hyperledger",
        f"CMD {_COMMANDS[service]}",
    ]
    engine.api.import_image_from_data(packed.getvalue(), *IMAGES[service].split(":"), changes=changes)
