"""A real S3 server for tests: SeaweedFS's `weed`, which conda-forge has as `seaweedfs`."""

import json
import secrets
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from obstore.store import S3Store
from support.commands import wait_until

_LISTENERS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class Server:
    """`environment` holds the AWS_* variables that lead to it."""

    def __init__(self, folder, host, launcher):
        self._folder, self._host, self._launcher = folder, host, list(launcher)
        with ExitStack() as stack:
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _LISTENERS]
            self._ports = {flag: each.getsockname()[1] for flag, each in zip(_LISTENERS, held, strict=True)}
        self._bucket = None
        self.port = self._ports["-s3.port"]
        access, secret = secrets.token_hex(8), secrets.token_hex(16)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{host}:{self.port}",
            "AWS_ACCESS_KEY_ID": access,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ALLOW_HTTP": "true",
        }
        credentials = [{"accessKey": access, "secretKey": secret}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "data").mkdir(parents=True)
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        options = [f"{flag}={port}" for flag, port in self._ports.items()]
        options += [f"-ip={self._host}", "-dir=data", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        options += ["-master.telemetry=false", "-master.peers=none", "-volume.max=1000"]
        options += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        with (self._folder / "weed.log").open("w") as log:
            self._process = subprocess.Popen(
                [*self._launcher, shutil.which("weed"), "server", *options], cwd=self._folder, stdout=log, stderr=log
            )

    def wait(self):
        def serving():
            assert self._process.poll() is None, self._log()
            return "Start Seaweed S3 API Server" in self._log()

        wait_until(serving, self._log)

    def stop(self):
        self._process.kill()
        self._process.wait()
        for flag, port in self._ports.items():  # it puts these in /tmp whatever it is told
            Path(f"/tmp/seaweedfs{flag.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)

    def new_bucket(self):
        """The URL of a store in a bucket of its own."""
        name = f"bucket-{secrets.token_hex(4)}"
        self.shell(f"s3.bucket.create -name {name}")
        return f"s3://{name}/files"

    def new_prefix(self):
        """Quicker than a bucket."""
        self._bucket = self._bucket or self.new_bucket()
        return f"{self._bucket}/{secrets.token_hex(4)}"

    def shell(self, command):
        master = f"-master={self._host}:{self._ports['-master.port']}.{self._ports['-master.port.grpc']}"
        words = [*self._launcher, shutil.which("weed"), "shell", master]
        done = subprocess.run(words, input=command, cwd=self._folder, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0 and "error" not in done.stderr, done.stderr
        return done.stdout

    def _log(self):
        return (self._folder / "weed.log").read_text()


@contextmanager
def s3_server(folder, host="127.0.0.1", launcher=()):
    """To run it in a network namespace, give its address there, and as `launcher` the words that enter it."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH; conda-forge has it as `seaweedfs`")
    server = Server(folder, host, launcher)
    server.start()
    try:
        server.wait()
        yield server
    finally:
        server.stop()


def objects_in(bucket):
    """The names under a Bucket's prefix, less the store's marker, as any S3 client sees them."""
    return sorted({found["path"] for found in _client(bucket).list().collect()} - {"fedwitness-store"})


def overwrite(bucket, digest, contents):
    _client(bucket).put(digest.hex(), contents)


def _client(bucket):
    return S3Store(
        bucket.name,
        prefix=bucket.prefix,
        endpoint=bucket.endpoint,
        aws_endpoint_url_s3=bucket.endpoint,
        access_key_id=bucket.access_key,
        secret_access_key=bucket.secret_key,
        client_options={"allow_http": True},
    )
