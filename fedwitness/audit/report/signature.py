"""Puts the auditor's signature inside the report's own file. It covers the facts and every byte that is shown."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedwitness.audit.report import format_1, rendering, schema
from fl_core.base.errors import BadInput, Failed, TooNew
from fl_core.ledger.protocol.blocks import Signed
from fl_core.ledger.protocol.identity import Identity, caller_of, creator_of
from fl_core.ledger.validation.channel import Channel

MAX_BYTES = 256 << 20
_MARK = b"fedwitness-seal "


def _after_html(body: bytes, seal: bytes) -> bytes:
    return body + b"<!-- " + seal + b" -->\n"


def _after_pdf(body: bytes, seal: bytes) -> bytes:
    """Appends the seal as a comment, and then the pointer that readers look for at the very end."""
    return body + b"\n%" + seal + b"\n" + body[body.rfind(b"startxref") :]


@dataclass(frozen=True)
class Form:
    """How a report is rendered as pages of one kind, and how its seal is attached to them."""

    render: Callable[[schema.Report], bytes]
    attach: Callable[[bytes, bytes], bytes]
    opening: bytes  # what stands between the body and the seal


_PAGES = {".html": Form(rendering.html, _after_html, b"<!-- "), ".pdf": Form(rendering.pdf, _after_pdf, b"\n%")}
SUFFIXES = (*_PAGES, ".json")


@dataclass(frozen=True)
class Opened:
    """A report's file, taken apart. Its signature has not been checked."""

    sealed: schema.Sealed
    signed: dict[str, Any]  # the report as the file has it, in whichever format
    body: bytes  # what a reader sees; empty for JSON
    form: Form | None


def seal(report: schema.Report, identity: Identity, suffix: str) -> bytes:
    form = _PAGES.get(suffix)
    body = form.render(report) if form else b""
    signature = identity.sign(_signed_bytes(report.model_dump(mode="json"), body))
    sealed = schema.Sealed(
        report=report, seal=schema.Seal(certificate=identity.certificate.decode(), signature=signature.hex())
    )
    if form is None:
        return sealed.model_dump_json(indent=2).encode() + b"\n"
    return form.attach(body, _MARK + base64.b64encode(sealed.model_dump_json().encode()))


def unseal(path: Path) -> Opened:
    """Takes a report's file apart, without checking its signature. Raises Failed if it was edited out of shape."""
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(f"{path} is larger than {MAX_BYTES >> 20} MB, so it is no report")
    contents = path.read_bytes()
    form = _PAGES[".pdf"] if contents.startswith(b"%PDF") else _PAGES[".html"] if b"<!-- " + _MARK in contents else None
    body, encoded = b"", contents
    if form:
        body, _, rest = contents.rpartition(form.opening + _MARK)
        encoded = re.split(rb"\s", rest, maxsplit=1)[0]
        if not body or form.attach(body, _MARK + encoded) != contents:
            raise Failed("its seal is missing, or something was added after it")
    try:
        parsed = json.loads(base64.b64decode(encoded, validate=True) if form else encoded, object_pairs_hook=_once_each)
        signed = parsed["report"]
        if signed["format"] > schema.FORMAT:
            raise TooNew(f"{path} has format {signed['format']}, which came after this release; upgrade fedwitness")
        if signed["format"] == 1:
            parsed = parsed | {"report": format_1.with_codes(signed)}
        sealed = schema.Sealed.model_validate(parsed)
        if sealed.model_dump(mode="json") != parsed:
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Failed("it is not a sealed report, or it has been edited") from None
    return Opened(sealed, signed, body, form)


def check_signature(opened: Opened, channel: Channel) -> None:
    report, seal = opened.sealed.report, opened.sealed.seal
    creator = creator_of(report.auditor.organisation, seal.certificate.encode())
    if not channel.member(creator) or "auditor" not in caller_of(creator).units:
        raise Failed("its signer is not an auditor of any of the ledger's organisations")
    signed = Signed(creator, bytes.fromhex(seal.signature), _signed_bytes(opened.signed, opened.body))
    if not channel.signers([signed]) or caller_of(creator).certificate_digest.hex() != report.auditor.certificate:
        raise Failed("it has been edited since the auditor signed it")


def _signed_bytes(report: dict[str, Any], body: bytes) -> bytes:
    facts = json.dumps(report, sort_keys=True, separators=(",", ":"))
    return b"fedwitness report\0" + hashlib.sha256(body).digest() + facts.encode()


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Builds a JSON object, refusing a repeated key: another reader might take the first value, and Python the last."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found
