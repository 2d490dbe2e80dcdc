from fl_core.messages.generated import node_pb2 as _node_pb2
from fl_core.messages.generated import records_pb2 as _records_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class UpdateAccess(_message.Message):
    __slots__ = ("federation", "certificate", "expires_ms")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_MS_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    certificate: bytes
    expires_ms: int
    def __init__(self, federation: _Optional[bytes] = ..., certificate: _Optional[bytes] = ..., expires_ms: _Optional[int] = ...) -> None: ...

class Withdrawal(_message.Message):
    __slots__ = ("certificate",)
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    certificate: bytes
    def __init__(self, certificate: _Optional[bytes] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("digest", "approvals")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    digest: bytes
    approvals: _containers.RepeatedCompositeFieldContainer[_records_pb2.Approval]
    def __init__(self, digest: _Optional[bytes] = ..., approvals: _Optional[_Iterable[_Union[_records_pb2.Approval, _Mapping]]] = ...) -> None: ...

class BlockRequest(_message.Message):
    __slots__ = ("start",)
    START_FIELD_NUMBER: _ClassVar[int]
    start: int
    def __init__(self, start: _Optional[int] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("function", "argument")
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    ARGUMENT_FIELD_NUMBER: _ClassVar[int]
    function: str
    argument: bytes
    def __init__(self, function: _Optional[str] = ..., argument: _Optional[bytes] = ...) -> None: ...

class Recorded(_message.Message):
    __slots__ = ("tx_id", "block")
    TX_ID_FIELD_NUMBER: _ClassVar[int]
    BLOCK_FIELD_NUMBER: _ClassVar[int]
    tx_id: str
    block: int
    def __init__(self, tx_id: _Optional[str] = ..., block: _Optional[int] = ...) -> None: ...

class Lookup(_message.Message):
    __slots__ = ("nonce", "digests")
    NONCE_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    nonce: bytes
    digests: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, nonce: _Optional[bytes] = ..., digests: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Found(_message.Message):
    __slots__ = ("digests",)
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    digests: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, digests: _Optional[_Iterable[bytes]] = ...) -> None: ...

class AuditorInvite(_message.Message):
    __slots__ = ("format", "manifest", "genesis_block", "gateway", "organisation", "certificate", "key", "approvals")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    GENESIS_BLOCK_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_FIELD_NUMBER: _ClassVar[int]
    ORGANISATION_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    format: int
    manifest: bytes
    genesis_block: bytes
    gateway: bytes
    organisation: str
    certificate: bytes
    key: bytes
    approvals: _containers.RepeatedCompositeFieldContainer[_records_pb2.Approval]
    def __init__(self, format: _Optional[int] = ..., manifest: _Optional[bytes] = ..., genesis_block: _Optional[bytes] = ..., gateway: _Optional[bytes] = ..., organisation: _Optional[str] = ..., certificate: _Optional[bytes] = ..., key: _Optional[bytes] = ..., approvals: _Optional[_Iterable[_Union[_records_pb2.Approval, _Mapping]]] = ...) -> None: ...

class Contributions(_message.Message):
    __slots__ = ("federation", "participant", "claimant", "rounds")
    class One(_message.Message):
        __slots__ = ("round", "update", "proof")
        ROUND_FIELD_NUMBER: _ClassVar[int]
        UPDATE_FIELD_NUMBER: _ClassVar[int]
        PROOF_FIELD_NUMBER: _ClassVar[int]
        round: int
        update: bytes
        proof: bytes
        def __init__(self, round: _Optional[int] = ..., update: _Optional[bytes] = ..., proof: _Optional[bytes] = ...) -> None: ...
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANT_FIELD_NUMBER: _ClassVar[int]
    CLAIMANT_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    participant: bytes
    claimant: str
    rounds: _containers.RepeatedCompositeFieldContainer[Contributions.One]
    def __init__(self, federation: _Optional[bytes] = ..., participant: _Optional[bytes] = ..., claimant: _Optional[str] = ..., rounds: _Optional[_Iterable[_Union[Contributions.One, _Mapping]]] = ...) -> None: ...

class RewardClaim(_message.Message):
    __slots__ = ("format", "contributions")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    CONTRIBUTIONS_FIELD_NUMBER: _ClassVar[int]
    format: int
    contributions: _records_pb2.Signed
    def __init__(self, format: _Optional[int] = ..., contributions: _Optional[_Union[_records_pb2.Signed, _Mapping]] = ...) -> None: ...
