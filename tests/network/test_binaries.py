import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fl_core.base.errors import BadInput, Unavailable
from network.fabric import binaries
from network.fabric.binaries import Release, download, find


def program(version):
    return f"#!/bin/sh\necho ' Version: {version}'\n".encode()


def install(folder, version):
    folder.mkdir(parents=True)
    for name in ("peer", "orderer"):
        (folder / name).write_bytes(program(version))
        (folder / name).chmod(0o755)
    return folder


def archive(*names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(program("v3.1.5"))
            tar.addfile(member, io.BytesIO(program("v3.1.5")))
    return packed.getvalue()


WHOLE = archive("bin/peer", "../outside", "config/core.yaml", "./bin/orderer")
SERVED = {"/whole": WHOLE, "/altered": WHOLE + b"x", "/cut": WHOLE[:50], "/partial": archive("bin/peer")}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(binaries, "user_cache_path", lambda name: tmp_path / name)
    return tmp_path / "fedwitness" / "fabric-3.1.5"


@pytest.fixture(scope="module")
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in SERVED:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(WHOLE if self.path == "/cut" else SERVED[self.path])))
            self.end_headers()
            self.wfile.write(SERVED[self.path])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_option_comes_before_the_path_and_the_path_before_the_cache(tmp_path, cache):
    assert find(None) is None
    install(cache, "v3.1.5")
    assert find(None).peer == cache / "peer"
    install(tmp_path / "path", "latest")
    assert find(None).peer == tmp_path / "path/peer"
    install(tmp_path / "release/bin", "v3.2.0")
    assert find(tmp_path / "release").orderer == tmp_path / "release/bin/orderer"


def test_an_old_fabric_is_passed_over_on_the_path_and_refused_as_an_option(tmp_path):
    old = install(tmp_path / "path", "v2.5.9")
    assert find(None) is None
    with pytest.raises(BadInput, match=r"3\.1 or later"):
        find(old)


def test_a_download_keeps_the_two_programs_and_happens_once(site, cache, monkeypatch, capsys):
    digest = hashlib.sha256(WHOLE).hexdigest()
    monkeypatch.setattr(binaries, "official_release", lambda: Release(f"{site}/whole", digest))
    assert binaries.obtain(None).peer == cache / "peer"
    assert "Downloading Fabric" in capsys.readouterr().err
    assert {path.name for path in cache.parent.rglob("[!.]*")} == {cache.name, "peer", "orderer"}
    monkeypatch.setattr(binaries, "official_release", lambda: Release(f"{site}/gone", digest))
    assert binaries.obtain(None).peer == cache / "peer"


@pytest.mark.parametrize(
    ("path", "said"),
    [("/altered", "SHA-256"), ("/cut", "SHA-256"), ("/gone", "404"), ("/partial", "bin/orderer")],
)
def test_a_failed_download_installs_no_fabric_and_says_what_to_do(site, cache, path, said):
    digest = hashlib.sha256(SERVED[path] if path == "/partial" else WHOLE).hexdigest()
    with pytest.raises(Unavailable, match=f"{said}.*--fabric-bin.*fl-gateway serve --embedded"):
        download(Release(site + path, digest), cache)
    assert find(None) is None
