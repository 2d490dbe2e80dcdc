"""Finds Fabric's `peer` and `orderer`: by an option, on the PATH, in the user's cache, or by downloading the release.

Nothing from a download is unpacked before the whole archive has matched its pinned digest.
"""

import hashlib
import http.client
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from filelock import FileLock
from platformdirs import user_cache_path

from fl_core.base.errors import BadInput, Unavailable
from fl_core.base.text import excerpt

VERSION = "3.1.5"
_RELEASES = "https://github.com/hyperledger/fabric/releases"
_DIGESTS = {
    "linux-amd64": "b9c31fd490991e76f8acb1835dee09fc19fee5428cb13e190ee6e0bdd2c37858",
    "linux-arm64": "4a42cad740a7e0373eda6bf1e27c86e9b06132f9bb751daf7f0f7dc1d1bbfed9",
    "darwin-amd64": "866b64b036ba9eff51ba2131bbe34b4b9057192f5766859ede22ea1cdd564158",
    "darwin-arm64": "d67a5c3366746a984f8ee9ae0ebf5c8b357c9d33dd589fa0b7668d739472cef0",
}
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64"}
_PROGRAMS = ("peer", "orderer")
_OLDEST = (3, 1)  # the first with write batches
_SILENCE_S = 10
_ADVICE = (
    f"Install Hyperledger Fabric {VERSION} from {_RELEASES}, and put `peer` and `orderer` on the PATH or "
    "name their folder with --fabric-bin. `fl-gateway serve --embedded` needs no Fabric."
)


@dataclass(frozen=True)
class Binaries:
    """The paths of Fabric's two programs."""

    peer: Path
    orderer: Path


@dataclass(frozen=True)
class Release:
    """An archive of Fabric's programs, with its pinned digest."""

    url: str
    sha256: str


def find(option: Path | None = None) -> Binaries | None:
    """Returns the installed programs, if any. An option that names no usable Fabric is an error."""
    if option is None:
        return _on(None) or _on(_cache())
    found = _on(option) or _on(option / "bin")
    if found is None:
        raise BadInput(f"{option} has no `peer` and `orderer` of Fabric 3.1 or later{_complaint(option)}. {_ADVICE}")
    return found


def obtain(option: Path | None) -> Binaries:
    return find(option) or download(official_release(), _cache())


def official_release() -> Release:
    name = f"{platform.system().lower()}-{_PROCESSORS.get(platform.machine(), platform.machine())}"
    if name not in _DIGESTS:
        raise Unavailable(f"Fabric has no release for {name}. {_ADVICE}")
    return Release(f"{_RELEASES}/download/v{VERSION}/hyperledger-fabric-{name}-{VERSION}.tar.gz", _DIGESTS[name])


def download(release: Release, folder: Path) -> Binaries:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"), tempfile.TemporaryFile(dir=folder) as archive:
            if found := _on(folder):  # another command fetched it while this one waited
                return found
            _fetch(release, archive)
            _unpack(archive, folder)
    except (OSError, http.client.HTTPException, tarfile.TarError, ValueError) as error:
        raise Unavailable(f"Fabric could not be downloaded from {release.url}: {error}. {_ADVICE}") from error
    found = _on(folder)
    if found is None:
        raise Unavailable(f"the Fabric in {folder} does not run on this machine{_complaint(folder)}. {_ADVICE}")
    return found


def _cache() -> Path:
    return user_cache_path("fedwitness") / f"fabric-{VERSION}"


def _on(folder: Path | None) -> Binaries | None:
    """Returns both programs from `folder`, or from the PATH, if they are recent enough."""
    peer, orderer = (shutil.which(name if folder is None else folder.absolute() / name) for name in _PROGRAMS)
    if peer and orderer and _is_recent(peer) and _is_recent(orderer):
        return Binaries(Path(peer).absolute(), Path(orderer).absolute())
    return None


def _complaint(folder: Path) -> str:
    """Returns what keeps a folder's peer from starting, such as the loader's wish for a newer glibc."""
    with suppress(OSError, subprocess.TimeoutExpired):
        said = _ask_version(folder.absolute() / "peer")
        return f" ({excerpt(said.stderr.decode(errors='replace').strip())})" if said.returncode else ""
    return ""


def _ask_version(program: str | Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([program, "version"], capture_output=True, stdin=subprocess.DEVNULL, timeout=30)


def _is_recent(program: str | Path) -> bool:
    try:
        said = _ask_version(program)
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(rb"^ Version: (?:latest|v?(\d+)\.(\d+))", said.stdout, re.MULTILINE)
    if version is None:
        return False
    return version[1] is None or (int(version[1]), int(version[2])) >= _OLDEST  # a source build is "latest"


def _fetch(release: Release, archive: IO[bytes]) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    digest = hashlib.sha256()
    columns = (f"Downloading Fabric {VERSION}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with (
        urllib.request.urlopen(release.url, timeout=_SILENCE_S) as response,
        Progress(*columns, console=Console(stderr=True)) as progress,
    ):
        task = progress.add_task("", total=response.length)
        while chunk := response.read(256 * 1024):
            digest.update(chunk)
            archive.write(chunk)
            progress.advance(task, len(chunk))
    if digest.hexdigest() != release.sha256:
        raise ValueError(f"its SHA-256 is {digest.hexdigest()} instead of {release.sha256}")
    archive.seek(0)


def _unpack(archive: IO[bytes], folder: Path) -> None:
    wanted = {Path("bin", name) for name in _PROGRAMS}
    with tarfile.open(fileobj=archive, mode="r|gz") as members:
        for member in members:
            if Path(member.name) in wanted and (contents := members.extractfile(member)):
                wanted.remove(Path(member.name))
                draft = folder / ".draft"
                with draft.open("wb") as program:
                    shutil.copyfileobj(contents, program)
                draft.chmod(0o755)
                draft.replace(folder / Path(member.name).name)
    if wanted:
        raise ValueError(f"the archive has no {min(wanted)}")
