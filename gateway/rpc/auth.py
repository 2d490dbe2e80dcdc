"""Identifies callers by their certificates, and turns problems into gRPC status codes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, NoReturn

import grpc
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.x509.oid import NameOID

from fl_core.base.errors import Failed, Problem
from gateway.core.limits import Busy

Context = grpc.aio.ServicerContext[Any, Any]


def certificate_of(context: Context) -> bytes:
    return next(iter(context.auth_context().get("x509_pem_cert", [])), b"")


async def deny(context: Context) -> NoReturn:
    await context.abort(grpc.StatusCode.PERMISSION_DENIED, "this certificate does not allow that call")


class Callers:
    """Reads a caller's name from its certificate, if the gateway issued that: organisations' pass the handshake too."""

    def __init__(self, authority: bytes) -> None:
        self._authority = x509.load_pem_x509_certificate(authority)
        self._name_in = lru_cache(maxsize=1 << 16)(self._read_name)

    def name(self, context: Context) -> str:
        return self._name_in(certificate_of(context))

    async def require(self, context: Context, name: str) -> None:
        if not name or self.name(context) != name:
            await deny(context)

    async def participant(self, context: Context) -> bytes:
        try:
            return bytes.fromhex(self.name(context) or "no name")
        except ValueError:
            await deny(context)

    def _read_name(self, pem: bytes) -> str:
        try:
            certificate = x509.load_pem_x509_certificate(pem)
            certificate.verify_directly_issued_by(self._authority)
        except (InvalidSignature, TypeError, ValueError):
            return ""
        return str(certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value)


@asynccontextmanager
async def answering(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except (Problem, OSError) as problem:
        code = grpc.StatusCode.FAILED_PRECONDITION if isinstance(problem, Failed) else grpc.StatusCode.UNAVAILABLE
        code = grpc.StatusCode.RESOURCE_EXHAUSTED if isinstance(problem, Busy) else code
        await context.abort(
            code, str(problem) if isinstance(problem, Problem) else f"the gateway's disk: {problem.strerror}"
        )
