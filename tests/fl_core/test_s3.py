import hashlib
import os
import re
import signal
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from support.relay import relay
from support.s3 import objects_in, overwrite
from support.tensor_files import SALT, layout_of

from chaincode.aggregation.combine import Contribution, aggregate
from chaincode.aggregation.rules import RULES
from fl_core.base.errors import BadInput, Unavailable
from fl_core.store.api import FolderStore, MissingFile, WrongFile, configure_store, open_store
from fl_core.store.s3 import S3Store
from fl_core.store.s3_settings import Bucket, bucket_at
from fl_core.tensors.tensor_file import encode

SETTINGS = {"AWS_ENDPOINT_URL": "https://s3.example", "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}


@pytest.fixture
def store(s3, tmp_path):
    configure_store(tmp_path, s3.new_prefix(), s3.environment)
    return open_store(tmp_path)


@pytest.fixture
def line(s3):
    """The way to the server, which a test can cut."""
    with relay(s3.port) as running:
        running.environment = s3.environment | {"AWS_ENDPOINT_URL": f"http://{running.address}"}
        yield running


def in_another_process(folder, script):
    opening = (
        f"import pathlib, fl_core.store.api\nstore = fl_core.store.api.open_store(pathlib.Path({str(folder)!r}))\n"
    )
    return subprocess.run([sys.executable, "-c", opening + script], capture_output=True, text=True)


@pytest.mark.parametrize("key", SETTINGS)
def test_no_endpoint_or_credential_has_a_default(key):
    with pytest.raises(BadInput, match=key):
        bucket_at("s3://models", SETTINGS | {key: " "}, None)


@pytest.mark.parametrize("url", ["", "models", "s3://", "s3://Models", "s3://models/../x", "s3://a:b@models", "gs://m"])
def test_mistyped_url_is_refused(url):
    with pytest.raises(BadInput, match="s3://BUCKET/PREFIX"):
        bucket_at(url, SETTINGS, None)


def test_plain_http_to_another_host_must_be_asked_for():
    plain = SETTINGS | {"AWS_ENDPOINT_URL": "http://s3.example/"}
    with pytest.raises(BadInput, match="unencrypted"):
        bucket_at("s3://models", plain, None)
    bucket = bucket_at("s3://models/a/b/", plain | {"AWS_ALLOW_HTTP": "true"}, None)
    assert bucket.place == ("http://s3.example", "models", "a/b")
    assert "secret" not in f"{bucket} {bucket!r}"


def test_choice_is_private_and_outlasts_the_environment(s3, tmp_path, line, monkeypatch):
    url = s3.new_prefix()
    configure_store(tmp_path, url, s3.environment)
    configure_store(tmp_path, url, {})
    assert stat.S_IMODE((tmp_path / "store.json").stat().st_mode) == 0o600
    for key in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(key, f"http://{line.address}")
    for key in ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_SKIP_SIGNATURE", "AWS_VIRTUAL_HOSTED_STYLE_REQUEST"):
        monkeypatch.setenv(key, "true")
    done = in_another_process(tmp_path, "assert store.read(store.put(b'weights')) == b'weights'")
    assert (done.stderr, line.sent) == ("", 0)


def test_wrong_credentials_change_nothing(s3, tmp_path):
    digest = open_store(tmp_path).put(b"weights")
    with pytest.raises(Unavailable, match="refuses these credentials"):
        configure_store(tmp_path, s3.new_prefix(), s3.environment | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert open_store(tmp_path).read(digest) == b"weights"


def require_no_answer(store, digest):
    for action in (store.has, store.read, store.size, store.delete, lambda _: store.digests()):
        with pytest.raises(Unavailable) as raised:
            action(digest)
        assert not isinstance(raised.value, MissingFile)


def test_unreachable_server_is_neither_missing_nor_deleted(s3, tmp_path, line):
    configure_store(tmp_path, s3.new_prefix(), line.environment)
    store = open_store(tmp_path)
    digest = store.put(b"weights")
    line.cut_after = 0
    require_no_answer(store, digest)
    line.cut_after = float("inf")
    assert store.read(digest) == b"weights"


def test_vanished_bucket_is_neither_missing_nor_deleted(s3, tmp_path):
    configure_store(tmp_path, s3.new_bucket(), s3.environment)
    store = open_store(tmp_path)
    digest = store.put(b"weights")
    s3.shell(f"lock; s3.bucket.delete -name {store.bucket.name}; unlock")
    require_no_answer(store, digest)


def test_bucket_that_keeps_versions_is_not_chosen_written_to_or_deleted_from(s3, tmp_path):
    url = s3.new_bucket()
    configure_store(tmp_path, url, s3.environment)
    store = open_store(tmp_path)
    digest = store.put(b"weights")
    s3.shell(f"s3.bucket.versioning -name {store.bucket.name} -enable")
    for action in (
        lambda: configure_store(tmp_path / "other", url, s3.environment),
        lambda: store.put(b"more"),
        lambda: store.delete(digest),
    ):
        with pytest.raises(Unavailable, match="keeps old versions"):
            action()
    assert store.digests() == [digest]


def test_upload_that_is_cut_off_leaves_no_file_and_no_parts(s3, tmp_path, line):
    configure_store(tmp_path, s3.new_bucket(), line.environment)
    store = open_store(tmp_path)
    line.cut_after = 12 << 20
    with pytest.raises(Unavailable):
        store.put(bytes(20 << 20))
    line.cut_after = float("inf")
    assert store.digests() == []
    listing = s3.shell(f"fs.ls -a /buckets/{store.bucket.name}")
    assert "files" in listing and ".uploads" not in listing  # where SeaweedFS keeps parts


def test_killed_writer_leaves_nothing_anywhere(store, tmp_path):
    before = sorted(os.listdir(tmp_path))
    script = "import os\nwith store.writer() as writer:\n writer.write(bytes(20 << 20))\n os.kill(os.getpid(), 9)"
    assert in_another_process(tmp_path, script).returncode == -signal.SIGKILL
    assert (objects_in(store.bucket), sorted(os.listdir(tmp_path))) == ([], before)


def test_500_megabytes_go_both_ways_under_a_cap_on_memory(store, tmp_path):
    script = """
import hashlib, resource, psutil
store.put(b"starts the client's threads")
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + (100 << 20),) * 2)
with store.writer() as writer:
    for number in range(500):
        writer.write(number.to_bytes(4) * (1 << 18))
    digest = writer.commit()
with store.open(digest) as view:
    assert hashlib.sha256(view).digest() == digest
store.delete(digest)
"""
    done = in_another_process(tmp_path, script)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("rule", RULES)
def test_both_stores_aggregate_to_the_same_model(store, tmp_path, rule):
    random = np.random.default_rng(0)
    base, *updates = [{"w": random.random(100_000, np.float32), "n": np.array(3)} for _ in range(6)]

    def model(files):
        terms = [Contribution(files.put(encode(update, SALT)), 1 + place) for place, update in enumerate(updates)]
        made = aggregate(files, layout_of(base), files.put(encode(base, SALT)), terms, context=b"", rule=RULES[rule])
        return made, files.read(made.model)

    assert model(store) == model(FolderStore(tmp_path / "local"))


def test_altered_or_missing_update_decides_nothing(store):
    base = {"w": np.float32([1, 2])}
    model, update = store.put(encode(base, SALT)), store.put(encode(base, bytes(range(100, 132))))
    overwrite(store.bucket, update, encode({"w": np.float32([9, 9])}, SALT))
    for problem in (WrongFile, MissingFile):
        with pytest.raises(problem):
            aggregate(store, layout_of(base), model, [Contribution(update, 1)], context=b"")
        store.delete(update)


def test_files_follow_each_change_of_store_and_leave_no_copy(s3, tmp_path):
    store = open_store(tmp_path)
    files = {store.put(contents): contents for contents in (b"", b"one", bytes(3 << 20))}
    buckets = []
    for url in (s3.new_prefix(), s3.new_prefix()):
        configure_store(tmp_path, url, s3.environment)
        buckets.append(store.bucket)
        assert objects_in(store.bucket) == sorted(digest.hex() for digest in files)
        assert os.listdir(tmp_path / "store") == []
    configure_store(tmp_path, "folder", {})
    assert {digest: store.read(digest) for digest in store.digests()} == files
    assert [objects_in(bucket) for bucket in buckets] == [[], []]


def test_same_bucket_at_a_new_address_is_not_emptied(s3, tmp_path, line):
    url = s3.new_prefix()
    configure_store(tmp_path, url, s3.environment)
    digest = open_store(tmp_path).put(b"weights")
    configure_store(tmp_path, url, line.environment)
    assert open_store(tmp_path).digests() == [digest]


@pytest.mark.parametrize("undone", [False, True])
def test_move_that_is_cut_short_loses_nothing(s3, tmp_path, line, undone):
    store, url = open_store(tmp_path), s3.new_prefix()
    digests = sorted(store.put(bytes([number]) * 200_000) for number in range(4))
    line.cut_after = 500_000
    with pytest.raises(Unavailable):
        configure_store(tmp_path, url, line.environment)
    assert len(os.listdir(tmp_path / "store")) == 2
    with pytest.raises(Unavailable, match="not all been moved"):
        store.has(digests[0])
    line.cut_after = float("inf")
    configure_store(tmp_path, "folder" if undone else url, {})
    assert [hashlib.sha256(store.read(digest)).digest() for digest in store.digests()] == digests


@pytest.mark.parametrize(
    ("endpoint", "region"),
    [
        ("https://s3.eu-central-1.amazonaws.com", "eu-central-1"),
        ("https://s3-fips.us-gov-west-1.amazonaws.com/", "us-gov-west-1"),
        ("https://s3.dualstack.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("https://s3.example.org", "given"),
    ],
)
def test_the_region_follows_an_endpoint_of_amazons(endpoint, region):
    given = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "a",
        "AWS_SECRET_ACCESS_KEY": "b",
        "AWS_REGION": "given",
    }
    assert bucket_at("s3://models", given, None).region == region


@pytest.mark.parametrize(
    ("refused", "status", "said"),
    [("GET", 403, "403 Forbidden"), ("POST", 403, "must allow"), ("PUT", 400, "the region is wrong")],
)
def test_set_up_tries_each_kind_of_request_and_passes_on_what_the_server_says(tmp_path, refused, status, said):
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            key = re.search(rb"<Key>.*</Key>", sent)
            body = b"<DeleteResult><Deleted>%s</Deleted></DeleteResult>" % key[0] if key else b""
            if self.command == refused:
                body = b'<?xml version="1.0"?>\n<Error><Message>the region is wrong</Message></Error>'
            self.send_response(status if self.command == refused else 200)
            self.send_header("ETag", "any")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bucket = Bucket(f"http://127.0.0.1:{server.server_port}", "models", "", "any", "a", "b")
        try:
            with pytest.raises(Unavailable, match=said):
                S3Store(bucket, tmp_path).rehearse()
        finally:
            server.shutdown()
