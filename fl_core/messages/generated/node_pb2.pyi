from fl_core.messages.generated import records_pb2 as _records_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Invite(_message.Message):
    __slots__ = ("format", "address", "gateway_authority", "genesis_block", "approvals", "secret", "tls_certificate", "tls_key", "definition", "charter")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    GATEWAY_AUTHORITY_FIELD_NUMBER: _ClassVar[int]
    GENESIS_BLOCK_FIELD_NUMBER: _ClassVar[int]
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    TLS_CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    TLS_KEY_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    CHARTER_FIELD_NUMBER: _ClassVar[int]
    format: int
    address: str
    gateway_authority: bytes
    genesis_block: bytes
    approvals: _containers.RepeatedCompositeFieldContainer[_records_pb2.Approval]
    secret: bytes
    tls_certificate: bytes
    tls_key: bytes
    definition: bytes
    charter: bytes
    def __init__(self, format: _Optional[int] = ..., address: _Optional[str] = ..., gateway_authority: _Optional[bytes] = ..., genesis_block: _Optional[bytes] = ..., approvals: _Optional[_Iterable[_Union[_records_pb2.Approval, _Mapping]]] = ..., secret: _Optional[bytes] = ..., tls_certificate: _Optional[bytes] = ..., tls_key: _Optional[bytes] = ..., definition: _Optional[bytes] = ..., charter: _Optional[bytes] = ...) -> None: ...

class CertificateRequest(_message.Message):
    __slots__ = ("federation", "tls_key")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    TLS_KEY_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    tls_key: bytes
    def __init__(self, federation: _Optional[bytes] = ..., tls_key: _Optional[bytes] = ...) -> None: ...

class EnrolRequest(_message.Message):
    __slots__ = ("enrolment", "certificate_request")
    ENROLMENT_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_REQUEST_FIELD_NUMBER: _ClassVar[int]
    enrolment: _records_pb2.Enrolment
    certificate_request: _records_pb2.Signed
    def __init__(self, enrolment: _Optional[_Union[_records_pb2.Enrolment, _Mapping]] = ..., certificate_request: _Optional[_Union[_records_pb2.Signed, _Mapping]] = ...) -> None: ...

class Credentials(_message.Message):
    __slots__ = ("certificate", "shared_certificate", "shared_key")
    CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    SHARED_CERTIFICATE_FIELD_NUMBER: _ClassVar[int]
    SHARED_KEY_FIELD_NUMBER: _ClassVar[int]
    certificate: bytes
    shared_certificate: bytes
    shared_key: bytes
    def __init__(self, certificate: _Optional[bytes] = ..., shared_certificate: _Optional[bytes] = ..., shared_key: _Optional[bytes] = ...) -> None: ...

class Interest(_message.Message):
    __slots__ = ("ask", "done_with", "idleness", "training_for")
    ASK_FIELD_NUMBER: _ClassVar[int]
    DONE_WITH_FIELD_NUMBER: _ClassVar[int]
    IDLENESS_FIELD_NUMBER: _ClassVar[int]
    TRAINING_FOR_FIELD_NUMBER: _ClassVar[int]
    ask: _records_pb2.Ask
    done_with: int
    idleness: bool
    training_for: int
    def __init__(self, ask: _Optional[_Union[_records_pb2.Ask, _Mapping]] = ..., done_with: _Optional[int] = ..., idleness: bool = ..., training_for: _Optional[int] = ...) -> None: ...

class Endorsed(_message.Message):
    __slots__ = ("envelope", "waiting_for", "genesis_block")
    ENVELOPE_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    GENESIS_BLOCK_FIELD_NUMBER: _ClassVar[int]
    envelope: bytes
    waiting_for: str
    genesis_block: bytes
    def __init__(self, envelope: _Optional[bytes] = ..., waiting_for: _Optional[str] = ..., genesis_block: _Optional[bytes] = ...) -> None: ...

class FileRequest(_message.Message):
    __slots__ = ("digest",)
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    digest: bytes
    def __init__(self, digest: _Optional[bytes] = ...) -> None: ...

class Chunk(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class UploadPart(_message.Message):
    __slots__ = ("statement", "data")
    STATEMENT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    statement: _records_pb2.Signed
    data: bytes
    def __init__(self, statement: _Optional[_Union[_records_pb2.Signed, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("federation", "round", "update")
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    federation: bytes
    round: int
    update: bytes
    def __init__(self, federation: _Optional[bytes] = ..., round: _Optional[int] = ..., update: _Optional[bytes] = ...) -> None: ...

class Filed(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Query(_message.Message):
    __slots__ = ("model", "salt", "inputs", "labels", "seeded", "first", "count")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SALT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    SEEDED_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    model: bytes
    salt: bytes
    inputs: _containers.RepeatedScalarFieldContainer[bytes]
    labels: _containers.RepeatedScalarFieldContainer[int]
    seeded: bytes
    first: int
    count: int
    def __init__(self, model: _Optional[bytes] = ..., salt: _Optional[bytes] = ..., inputs: _Optional[_Iterable[bytes]] = ..., labels: _Optional[_Iterable[int]] = ..., seeded: _Optional[bytes] = ..., first: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...

class ProbeFile(_message.Message):
    __slots__ = ("format", "request", "salt", "inputs", "labels", "seeded")
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    SALT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    SEEDED_FIELD_NUMBER: _ClassVar[int]
    format: int
    request: bytes
    salt: bytes
    inputs: _containers.RepeatedScalarFieldContainer[bytes]
    labels: _containers.RepeatedScalarFieldContainer[int]
    seeded: bytes
    def __init__(self, format: _Optional[int] = ..., request: _Optional[bytes] = ..., salt: _Optional[bytes] = ..., inputs: _Optional[_Iterable[bytes]] = ..., labels: _Optional[_Iterable[int]] = ..., seeded: _Optional[bytes] = ...) -> None: ...

class ErasureOptions(_message.Message):
    __slots__ = ("partial", "give_up_ms", "offline", "why_unmarked")
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    GIVE_UP_MS_FIELD_NUMBER: _ClassVar[int]
    OFFLINE_FIELD_NUMBER: _ClassVar[int]
    WHY_UNMARKED_FIELD_NUMBER: _ClassVar[int]
    partial: bool
    give_up_ms: int
    offline: bool
    why_unmarked: str
    def __init__(self, partial: bool = ..., give_up_ms: _Optional[int] = ..., offline: bool = ..., why_unmarked: _Optional[str] = ...) -> None: ...

class ErasureProgress(_message.Message):
    __slots__ = ("seed", "salt", "probes", "commitment", "commitment_round", "coin_model", "share", "turns", "marking_round", "mark", "shortfall", "request", "filed", "outcome", "passed_over", "seeded", "yes_or_no")
    SEED_FIELD_NUMBER: _ClassVar[int]
    SALT_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_ROUND_FIELD_NUMBER: _ClassVar[int]
    COIN_MODEL_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    MARKING_ROUND_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    SHORTFALL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    FILED_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    PASSED_OVER_FIELD_NUMBER: _ClassVar[int]
    SEEDED_FIELD_NUMBER: _ClassVar[int]
    YES_OR_NO_FIELD_NUMBER: _ClassVar[int]
    seed: bytes
    salt: bytes
    probes: bytes
    commitment: bytes
    commitment_round: int
    coin_model: bytes
    share: float
    turns: int
    marking_round: int
    mark: _records_pb2.Mark
    shortfall: str
    request: _records_pb2.Signed
    filed: bool
    outcome: _records_pb2.Signed
    passed_over: _containers.RepeatedScalarFieldContainer[bool]
    seeded: bool
    yes_or_no: bool
    def __init__(self, seed: _Optional[bytes] = ..., salt: _Optional[bytes] = ..., probes: _Optional[bytes] = ..., commitment: _Optional[bytes] = ..., commitment_round: _Optional[int] = ..., coin_model: _Optional[bytes] = ..., share: _Optional[float] = ..., turns: _Optional[int] = ..., marking_round: _Optional[int] = ..., mark: _Optional[_Union[_records_pb2.Mark, _Mapping]] = ..., shortfall: _Optional[str] = ..., request: _Optional[_Union[_records_pb2.Signed, _Mapping]] = ..., filed: bool = ..., outcome: _Optional[_Union[_records_pb2.Signed, _Mapping]] = ..., passed_over: _Optional[_Iterable[bool]] = ..., seeded: bool = ..., yes_or_no: bool = ...) -> None: ...

class Heard(_message.Message):
    __slots__ = ("version", "unknown", "settled")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    SETTLED_FIELD_NUMBER: _ClassVar[int]
    version: int
    unknown: _containers.RepeatedCompositeFieldContainer[_records_pb2.Signed]
    settled: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, version: _Optional[int] = ..., unknown: _Optional[_Iterable[_Union[_records_pb2.Signed, _Mapping]]] = ..., settled: _Optional[_Iterable[bytes]] = ...) -> None: ...

class ErasedRecords(_message.Message):
    __slots__ = ("format", "id_column", "fingerprints", "lists")
    class List(_message.Message):
        __slots__ = ("request", "secret", "fingerprints")
        REQUEST_FIELD_NUMBER: _ClassVar[int]
        SECRET_FIELD_NUMBER: _ClassVar[int]
        FINGERPRINTS_FIELD_NUMBER: _ClassVar[int]
        request: bytes
        secret: bytes
        fingerprints: _containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, request: _Optional[bytes] = ..., secret: _Optional[bytes] = ..., fingerprints: _Optional[_Iterable[bytes]] = ...) -> None: ...
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ID_COLUMN_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINTS_FIELD_NUMBER: _ClassVar[int]
    LISTS_FIELD_NUMBER: _ClassVar[int]
    format: int
    id_column: str
    fingerprints: _containers.RepeatedScalarFieldContainer[bytes]
    lists: _containers.RepeatedCompositeFieldContainer[ErasedRecords.List]
    def __init__(self, format: _Optional[int] = ..., id_column: _Optional[str] = ..., fingerprints: _Optional[_Iterable[bytes]] = ..., lists: _Optional[_Iterable[_Union[ErasedRecords.List, _Mapping]]] = ...) -> None: ...

class Setup(_message.Message):
    __slots__ = ("data", "device", "precision", "model", "step", "optimiser", "dataset", "label_column", "label_pattern", "id_column", "decimal", "skip_other_classes", "renames", "task", "workers")
    DATA_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    PRECISION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    OPTIMISER_FIELD_NUMBER: _ClassVar[int]
    DATASET_FIELD_NUMBER: _ClassVar[int]
    LABEL_COLUMN_FIELD_NUMBER: _ClassVar[int]
    LABEL_PATTERN_FIELD_NUMBER: _ClassVar[int]
    ID_COLUMN_FIELD_NUMBER: _ClassVar[int]
    DECIMAL_FIELD_NUMBER: _ClassVar[int]
    SKIP_OTHER_CLASSES_FIELD_NUMBER: _ClassVar[int]
    RENAMES_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    WORKERS_FIELD_NUMBER: _ClassVar[int]
    data: str
    device: str
    precision: str
    model: str
    step: str
    optimiser: str
    dataset: str
    label_column: str
    label_pattern: str
    id_column: str
    decimal: str
    skip_other_classes: bool
    renames: _containers.RepeatedScalarFieldContainer[str]
    task: str
    workers: int
    def __init__(self, data: _Optional[str] = ..., device: _Optional[str] = ..., precision: _Optional[str] = ..., model: _Optional[str] = ..., step: _Optional[str] = ..., optimiser: _Optional[str] = ..., dataset: _Optional[str] = ..., label_column: _Optional[str] = ..., label_pattern: _Optional[str] = ..., id_column: _Optional[str] = ..., decimal: _Optional[str] = ..., skip_other_classes: bool = ..., renames: _Optional[_Iterable[str]] = ..., task: _Optional[str] = ..., workers: _Optional[int] = ...) -> None: ...
