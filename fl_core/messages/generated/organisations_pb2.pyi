from fl_core.messages.generated import records_pb2 as _records_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Card(_message.Message):
    __slots__ = ("format", "member", "ordering", "key", "operator", "channel")
    class Server(_message.Message):
        __slots__ = ("service", "number", "host", "port", "tls_certificate", "identity")
        SERVICE_FIELD_NUMBER: _ClassVar[int]
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        HOST_FIELD_NUMBER: _ClassVar[int]
        PORT_FIELD_NUMBER: _ClassVar[int]
        TLS_CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
        IDENTITY_FIELD_NUMBER: _ClassVar[int]
        service: str
        number: int
        host: str
        port: int
        tls_certificate: bytes
        identity: bytes
        def __init__(self, service: _Optional[str] = ..., number: _Optional[int] = ..., host: _Optional[str] = ..., port: _Optional[int] = ..., tls_certificate: _Optional[bytes] = ..., identity: _Optional[bytes] = ...) -> None: ...
    class Member(_message.Message):
        __slots__ = ("name", "root", "tls_root", "servers")
        NAME_FIELD_NUMBER: _ClassVar[int]
        ROOT_FIELD_NUMBER: _ClassVar[int]
        TLS_ROOT_FIELD_NUMBER: _ClassVar[int]
        SERVERS_FIELD_NUMBER: _ClassVar[int]
        name: str
        root: bytes
        tls_root: bytes
        servers: _containers.RepeatedCompositeFieldContainer[Card.Server]
        def __init__(self, name: _Optional[str] = ..., root: _Optional[bytes] = ..., tls_root: _Optional[bytes] = ..., servers: _Optional[_Iterable[_Union[Card.Server, _Mapping]]] = ...) -> None: ...
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    ORDERING_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    format: int
    member: Card.Member
    ordering: Card.Member
    key: bytes
    operator: bool
    channel: str
    def __init__(self, format: _Optional[int] = ..., member: _Optional[_Union[Card.Member, _Mapping]] = ..., ordering: _Optional[_Union[Card.Member, _Mapping]] = ..., key: _Optional[bytes] = ..., operator: bool = ..., channel: _Optional[str] = ...) -> None: ...

class Founding(_message.Message):
    __slots__ = ("format", "cards", "genesis_block", "configuration_block", "charter", "store", "gateway")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    CARDS_FIELD_NUMBER: _ClassVar[int]
    GENESIS_BLOCK_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_BLOCK_FIELD_NUMBER: _ClassVar[int]
    CHARTER_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_FIELD_NUMBER: _ClassVar[int]
    format: int
    cards: _containers.RepeatedCompositeFieldContainer[Card]
    genesis_block: bytes
    configuration_block: bytes
    charter: _records_pb2.Charter
    store: str
    gateway: bytes
    def __init__(self, format: _Optional[int] = ..., cards: _Optional[_Iterable[_Union[Card, _Mapping]]] = ..., genesis_block: _Optional[bytes] = ..., configuration_block: _Optional[bytes] = ..., charter: _Optional[_Union[_records_pb2.Charter, _Mapping]] = ..., store: _Optional[str] = ..., gateway: _Optional[bytes] = ...) -> None: ...

class Handover(_message.Message):
    __slots__ = ("founding", "parcels")
    FOUNDING_FIELD_NUMBER: _ClassVar[int]
    PARCELS_FIELD_NUMBER: _ClassVar[int]
    founding: Founding
    parcels: _containers.RepeatedCompositeFieldContainer[_records_pb2.Parcel]
    def __init__(self, founding: _Optional[_Union[Founding, _Mapping]] = ..., parcels: _Optional[_Iterable[_Union[_records_pb2.Parcel, _Mapping]]] = ...) -> None: ...

class Farewell(_message.Message):
    __slots__ = ("consent",)
    CONSENT_FIELD_NUMBER: _ClassVar[int]
    consent: _records_pb2.Approval
    def __init__(self, consent: _Optional[_Union[_records_pb2.Approval, _Mapping]] = ...) -> None: ...

class InviteTicket(_message.Message):
    __slots__ = ("approvals", "tls_key", "tls_certificate", "for_auditor")
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    TLS_KEY_FIELD_NUMBER: _ClassVar[int]
    TLS_CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    FOR_AUDITOR_FIELD_NUMBER: _ClassVar[int]
    approvals: _containers.RepeatedCompositeFieldContainer[_records_pb2.Approval]
    tls_key: bytes
    tls_certificate: bytes
    for_auditor: bool
    def __init__(self, approvals: _Optional[_Iterable[_Union[_records_pb2.Approval, _Mapping]]] = ..., tls_key: _Optional[bytes] = ..., tls_certificate: _Optional[bytes] = ..., for_auditor: bool = ...) -> None: ...
