"""Reads an S3 store's address and credentials from a URL and the AWS_* variables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from fl_core.base.errors import BadInput
from fl_core.base.transport import is_loopback

_URL = re.compile(r"s3://(?P<name>[a-z0-9][a-z0-9.-]{1,61}[a-z0-9])(?P<prefix>(/[\w-][\w.=-]*)*)/?", re.ASCII)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?", re.ASCII)
_AMAZON = re.compile(r"[.-]([a-z]{2}(?:-[a-z]+)+-\d+)(?:\.vpce)?\.amazonaws\.com(?:\.cn)?(?::\d+)?/?$")
_NEEDED = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


@dataclass(frozen=True)
class Bucket:
    """An S3 store's address and credentials, as store.json keeps them."""

    endpoint: str
    name: str
    prefix: str
    region: str
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    token: str = field(default="", repr=False)
    authority: str = field(default="", repr=False)  # PEM, trusted besides the system's

    @property
    def place(self) -> tuple[str, str, str]:
        return self.endpoint, self.name, self.prefix

    def __str__(self) -> str:
        return f"s3://{self.name}/{self.prefix} at {self.endpoint}"


def bucket_at(url: str, environment: Mapping[str, str], known: Bucket | None) -> Bucket:
    """Returns the bucket that `url` and the environment name, or `known` if no credentials are given for it.

    Nothing has a default that leads to Amazon or to a cloud's metadata address: what is not given is refused.
    """
    found = _URL.fullmatch(url.strip())
    if not found:
        raise BadInput("--store takes s3://BUCKET/PREFIX, in letters, digits and . _ - = /, or the word folder")
    name, prefix = found["name"], found["prefix"].strip("/")
    given = {key: value.strip() for key, value in environment.items() if key.startswith("AWS_") and value.strip()}
    if "AWS_ENDPOINT_URL_S3" in given:
        given["AWS_ENDPOINT_URL"] = given["AWS_ENDPOINT_URL_S3"]
    missing = [key for key in _NEEDED if key not in given]
    if known and (known.name, known.prefix) == (name, prefix) and len(missing) == len(_NEEDED):
        return known
    if missing:
        raise BadInput(
            f"to use {found[0]}, set {', '.join(missing)}. No other source of credentials is tried, and the endpoint "
            "has no default: for Amazon it is https://s3.REGION.amazonaws.com"
        )
    return Bucket(
        _endpoint(given),
        name,
        prefix,
        _region(given),
        given["AWS_ACCESS_KEY_ID"],
        given["AWS_SECRET_ACCESS_KEY"],
        given.get("AWS_SESSION_TOKEN", ""),
        Path(given["AWS_CA_BUNDLE"]).read_text("ascii", "ignore") if "AWS_CA_BUNDLE" in given else "",
    )


def _region(given: Mapping[str, str]) -> str:
    """Returns the region that an endpoint of Amazon's names, since it takes a signature for no other."""
    amazon = _AMAZON.search(given["AWS_ENDPOINT_URL"].lower())
    return amazon[1] if amazon else given.get("AWS_REGION") or given.get("AWS_DEFAULT_REGION", "us-east-1")


def _endpoint(given: Mapping[str, str]) -> str:
    endpoint = given["AWS_ENDPOINT_URL"].rstrip("/")
    if not _ENDPOINT.fullmatch(endpoint):
        raise BadInput("AWS_ENDPOINT_URL must be https://HOST or https://HOST:PORT")
    parts = urlsplit(endpoint)
    if parts.scheme == "http" and not is_loopback(parts.hostname or "") and given.get("AWS_ALLOW_HTTP") != "true":
        raise BadInput(f"updates would reach {endpoint} unencrypted; use https, or set AWS_ALLOW_HTTP=true")
    return endpoint
