"""The store in an S3 bucket.

Nothing is kept where `delete` cannot reach it. A draft is a local file without a name, which ends with its process.
A file goes up in one request, because the parts of an abandoned multipart upload stay in a bucket unseen. There is
no cache. A bucket that keeps versions is neither written to nor deleted from.
"""

import hashlib
import io
import re
import secrets
import shutil
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import S3Store as Client

from fl_core.base.errors import Unavailable
from fl_core.store.api import (
    DIGEST_SIZE,
    Bytes,
    DraftWriter,
    MissingFile,
    Note,
    Writer,
    WrongFile,
    digests_among,
    mapped,
)
from fl_core.store.s3_settings import Bucket

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ClientConfig, S3Credential

# S3 says "not found" of a missing bucket too. While this object is found, the same answer is about the file.
_MARKER = "fedwitness-store"
_UNVERSIONED = (None, "null")
_LOOKS_AT_ONCE = 64
_PIECE_BYTES = 8 << 20
_SECONDS_A_PIECE = 30


class S3Store:
    """A Store under one prefix of a bucket."""

    def __init__(self, bucket: Bucket, scratch: Path, note: Note = lambda digest: None) -> None:
        self.bucket, self._scratch, self._note = bucket, scratch, note
        self._client = self._connect(_SECONDS_A_PIECE)
        self._marking = threading.Lock()  # some servers make simultaneous writers of one name wait a second each

    def __str__(self) -> str:
        return str(self.bucket)

    def prepare(self) -> None:
        """Checks that the bucket can be written to, and that what is written could be deleted again."""
        with self._marking, self._reaching():
            self._require_unversioned(self._client.put(_MARKER, b"fedwitness\n")["version"])

    def rehearse(self) -> None:
        """Checks that these credentials can put, list and delete, before an erasure depends on it."""
        self.prepare()
        name = f"{_MARKER}-trial-{secrets.token_hex(8)}"
        with self._reaching():
            self._client.put(name, b"")
            self._client.delete([name])
            listed = [found["path"] for found in self._client.list_with_delimiter()["objects"]]
        if name in listed or _MARKER not in listed:
            raise Unavailable(f"the store {self.bucket} does not list what was put, or keeps what was deleted")

    def put(self, data: Bytes) -> bytes:
        digest = hashlib.sha256(data).digest()
        self._upload(digest, data)
        return digest

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        with self._nameless_file() as draft:
            yield DraftWriter(draft, lambda digest: self._upload(digest, mapped(draft)))

    @contextmanager
    def open(self, digest: bytes) -> Iterator[memoryview]:
        with self.stream(digest) as file, self._nameless_file() as copy:
            shutil.copyfileobj(file, copy, _PIECE_BYTES)
            copy.flush()
            view = mapped(copy)
        yield view

    def stream(self, digest: bytes) -> "_Ranges":
        return _Ranges(self, digest)

    def read(self, digest: bytes) -> bytes:
        data = self.stream(digest).readall()
        if hashlib.sha256(data).digest() != digest:
            raise WrongFile(digest)
        return data

    def has(self, digest: bytes) -> bool:
        try:
            self._describe(digest)
        except MissingFile:
            return False
        return True

    def size(self, digest: bytes) -> int:
        return self._describe(digest)["size"]

    def delete(self, *digests: bytes) -> None:
        """Deletes a thousand files in a request. Only a look at each file shows whether it has a version to linger."""
        with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
            found = [
                digest
                for digest, is_there in zip(digests, pool.map(self._is_deletable, digests), strict=True)
                if is_there
            ]
        if not found:
            return
        self.prepare()
        with self._reaching():
            self._client.delete([digest.hex() for digest in found])
        kept = set(found) & set(self.digests()) if len(found) > 1 else {each for each in found if self.has(each)}
        if kept:
            raise Unavailable(f"the store {self.bucket} still holds file {min(kept).hex()} after deleting it")

    def digests(self) -> list[bytes]:
        with self._reaching():
            self._client.head(_MARKER)
            return digests_among(found["path"] for found in self._client.list_with_delimiter()["objects"])

    def discard_drafts(self) -> None:
        """Does nothing, since no draft outlives its writer."""

    def piece(self, digest: bytes, start: int, length: int) -> memoryview:
        with self._finding(digest):
            return memoryview(self._client.get_range(digest.hex(), start=start, length=length))

    def _is_deletable(self, digest: bytes) -> bool:
        try:
            self._require_unversioned(self._describe(digest)["version"])
        except MissingFile:
            return False
        return True

    def _upload(self, digest: bytes, data: Bytes) -> None:
        self.prepare()
        self._note(digest)
        pieces = len(data) // _PIECE_BYTES
        client = self._connect((pieces + 1) * _SECONDS_A_PIECE) if pieces else self._client
        with self._reaching():
            client.put(digest.hex(), data, use_multipart=False)

    def _describe(self, digest: bytes) -> "ObjectMeta":
        if len(digest) != DIGEST_SIZE:
            raise MissingFile(digest)
        with self._finding(digest):
            return self._client.head(digest.hex())

    def _require_unversioned(self, version: str | None) -> None:
        if version not in _UNVERSIONED:
            raise Unavailable(
                f"the bucket of {self.bucket} keeps old versions, so an erased file would stay in it; "
                "suspend its versioning and remove any versions, or use a bucket that never had it"
            )

    def _nameless_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._scratch)  # the system's folder for these may be memory

    def _connect(self, seconds: int) -> Client:
        bucket = self.bucket
        options: ClientConfig = {"allow_http": bucket.endpoint.startswith("http:"), "timeout": f"{seconds}s"}
        credential: S3Credential = {
            "access_key_id": bucket.access_key,
            "secret_access_key": bucket.secret_key,
            "token": bucket.token or None,
            "expires_at": None,
        }
        if bucket.authority:
            options["root_certificate"] = bucket.authority
        with self._reaching():
            # What is not set here obstore takes from this process's environment, which could redirect it.
            return Client(
                bucket.name,
                prefix=bucket.prefix or None,
                endpoint=bucket.endpoint,
                aws_endpoint_url_s3=bucket.endpoint,
                region=bucket.region,
                virtual_hosted_style_request=False,
                s3_express=False,
                skip_signature=False,
                disable_bulk_delete=False,
                credential_provider=lambda: credential,
                client_options=options,
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=_SECONDS_A_PIECE)},
            )

    @contextmanager
    def _finding(self, digest: bytes) -> Iterator[None]:
        with self._reaching():
            try:
                yield
            except FileNotFoundError:
                self._client.head(_MARKER)
                raise MissingFile(digest) from None

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise Unavailable(f"there is no store {self.bucket}; the bucket must exist, and keep {_MARKER}") from None
        except (PermissionDeniedError, UnauthenticatedError):
            raise Unavailable(
                f"the store {self.bucket} refuses these credentials, which must allow get, put, list and delete; "
                "give --store again with others"
            ) from None
        except (BaseError, OSError, ValueError) as error:
            # Without the request and its timing, so that one outage is one message.
            first_line = re.sub(r"Error performing .*? - |<\?xml.*", "", str(error).partition("\n")[0])
            said = re.search(r"<Message>(.*?)</Message>", str(error))  # Amazon's comes on the second line
            cause = f"{first_line.partition('<Error')[0].strip()} {said[1]}" if said else first_line
            raise Unavailable(f"the store {self.bucket} cannot be used: {cause:.300}") from None


class _Ranges(io.RawIOBase):
    """A stored file, read by ranged requests."""

    def __init__(self, store: S3Store, digest: bytes) -> None:
        self._store, self._digest = store, digest
        self._size, self._position = store.size(digest), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position, _PIECE_BYTES)
        if length <= 0:
            return 0
        piece = self._store.piece(self._digest, self._position, length)
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def readall(self) -> bytes:
        whole = io.BytesIO()
        shutil.copyfileobj(self, whole, min(self._size + 1, _PIECE_BYTES))
        return whole.getvalue()
